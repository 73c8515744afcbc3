// The page. It talks straight to the gateway, with a token that cannot write the assistant's messages.

import { Chat, useChat } from "@ai-sdk/react";
import { generateId } from "ai";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { Client } from "sessiongate-client";
import { GatewayTransport } from "sessiongate-client/ai-sdk";

// The chat's id is in the address, so that a reload or a second tab opens the same chat.
if (!location.hash) history.replaceState(null, "", `#${generateId()}`);
const id = location.hash.slice(1);

const client = new Client({ url: GATEWAY_URL, token: async () => (await fetch("/api/token")).text() });
const transport = new GatewayTransport(client, { api: "/api/chat" });
const chat = new Chat({ id, transport, messages: await transport.load(id) });

function App() {
  const { messages, status, error, sendMessage, regenerate, stop } = useChat({ chat, resume: true });
  const isBusy = status === "submitted" || status === "streaming";
  return (
    <>
      {messages.map(({ id, role, parts }) => (
        <p key={id} className={role}>
          {parts.map((part) => part.type === "text" && part.text)}
        </p>
      ))}
      {error && <p role="alert">{error.message}</p>}
      <form action={(form) => void sendMessage({ text: form.get("text") })}>
        <input name="text" aria-label="Message" autoComplete="off" required />
        <button disabled={isBusy}>Send</button>
        <button type="button" disabled={!isBusy} onClick={() => stop()}>Stop</button>
        <button type="button" disabled={isBusy || !messages.length} onClick={() => regenerate()}>Regenerate</button>
      </form>
    </>
  );
}

createRoot(document.querySelector("main")).render(
  <StrictMode>
    <App />
  </StrictMode>,
);
