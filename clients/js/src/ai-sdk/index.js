export { answerChat } from "./answer.js";
export { fromUIMessages, toUIMessages } from "./messages.js";
export { GatewayTransport } from "./transport.js";
