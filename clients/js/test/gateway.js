import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { setTimeout } from "node:timers/promises";
import WebSocket from "ws";
import { Client } from "../src/index.js";

/** A real gateway, which restarts on the same port and folder. */
export class Gateway {
  data = mkdtempSync(join(tmpdir(), "sessiongate-"));

  async start() {
    const port = this.url ? new URL(this.url).port : "0";
    const flags = ["serve", "--data", this.data, "--port", port, "--json", "--exit-with-stdin"];
    this.process = spawn(process.env.SESSIONGATE_COMMAND ?? "sessiongate", flags, { stdio: ["pipe", "pipe", "inherit"] });
    await once(this.process, "spawn");
    for await (const line of createInterface(this.process.stdout)) return Object.assign(this, JSON.parse(line));
    throw new Error("the gateway did not start");
  }

  async stop(signal) {
    this.process.kill(signal);
    await once(this.process, "exit");
  }

  async remove() {
    await this.stop("SIGKILL");
    rmSync(this.data, { recursive: true });
  }
}

/** A gateway for the file's tests, and a function that connects to it for the length of one test. */
export async function startGateway() {
  const gateway = await new Gateway().start();
  after(() => gateway.remove());
  function connect(t, options) {
    const client = new Client({ url: gateway.url, token: gateway.token, ...options });
    t.after(() => client.close());
    return client;
  }
  return { gateway, connect };
}

/** A socket class that gives each request to `meddle`, which returns true to keep it from the gateway. */
export const meddled = (meddle) =>
  class extends WebSocket {
    send(text) {
      if (!meddle(this, [JSON.parse(text)].flat())) super.send(text);
    }
  };

export async function until(condition) {
  for (let tries = 0; !condition(); tries++) {
    if (tries > 3000) throw new Error(`never true: ${condition}`);
    await setTimeout(10);
  }
}
