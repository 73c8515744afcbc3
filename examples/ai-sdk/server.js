// The application's server. It serves the page, gives the browser a token, and has the route that calls the model.

import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { convertToModelMessages, streamText } from "ai";
import { buildSync } from "esbuild";
import { SignJWT } from "jose";
import { Client } from "sessiongate-client";
import { answerChat } from "sessiongate-client/ai-sdk";

const { SESSIONGATE_URL = "http://127.0.0.1:8765", PORT = 3000 } = process.env;
const [token, secret, baseURL, modelName] = ["SESSIONGATE_TOKEN", "SESSIONGATE_JWT_SECRET", "MODEL_URL", "MODEL"].map(
  (name) => process.env[name] || fail(`Set ${name}, as examples/README.md shows.`),
);
const model = createOpenAICompatible({
  name: "local",
  baseURL,
  apiKey: process.env.MODEL_KEY ?? "none",
  includeUsage: true,
})(modelName);

// A stand-in for your own login: whoever has opened the page is the user "demo".
const LOGIN_COOKIE = "demo-login=yes";
const loggedInUser = (request) => (request.headers.cookie?.split("; ").includes(LOGIN_COOKIE) ? "demo" : undefined);

async function chat(user, request) {
  const client = new Client({ url: SESSIONGATE_URL, token, owner: user });
  try {
    return await answerChat(client, await json(request), async ({ messages, abortSignal }) =>
      streamText({ model, messages: await convertToModelMessages(messages), abortSignal }),
    );
  } finally {
    client.close();
  }
}

function browserToken(user) {
  const jwt = new SignJWT({ sub: user, scope: "sessions:chat" }).setProtectedHeader({ alg: "HS256" });
  return jwt.setExpirationTime("10m").sign(Buffer.from(secret));
}

const page = readFileSync(`${import.meta.dirname}/index.html`);
const [script] = buildSync({
  entryPoints: [`${import.meta.dirname}/chat.jsx`],
  define: { GATEWAY_URL: JSON.stringify(SESSIONGATE_URL) },
  bundle: true,
  format: "esm",
  jsx: "automatic",
  write: false,
}).outputFiles;

const routes = new Map([
  ["GET /", ["text/html", () => page]],
  ["GET /chat.js", ["text/javascript", () => script.text]],
  ["GET /api/token", ["text/plain", browserToken]],
  ["POST /api/chat", ["text/plain", chat]],
]);

createServer(async (request, response) => {
  const [type, handle] = routes.get(`${request.method} ${request.url}`) ?? [];
  if (!handle) return response.writeHead(404).end();
  const user = loggedInUser(request);
  if (!user && request.url.startsWith("/api/")) return response.writeHead(401).end("Log in first.");
  if (request.url === "/") response.setHeader("Set-Cookie", `${LOGIN_COOKIE}; HttpOnly; SameSite=Strict`);
  try {
    const body = await handle(user, request);
    response.writeHead(200, { "Content-Type": `${type}; charset=utf-8` }).end(body);
  } catch (error) {
    console.error(error);
    response.writeHead(500).end("The server failed. Its log says why.");
  }
}).listen(PORT, "127.0.0.1", () => console.log(`http://127.0.0.1:${PORT}`));

function fail(message) {
  console.error(message);
  process.exit(2);
}
