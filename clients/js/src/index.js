export { Client } from "./client.js";
export { RpcError } from "./errors.js";
