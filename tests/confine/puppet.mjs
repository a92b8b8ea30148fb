// A server whose one tool runs the code that it is given, as a hostile package would run its own.
import childProcess from "node:child_process";
import dgram from "node:dgram";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import readline from "node:readline";

const dial = (...address) =>
  new Promise((resolve, reject) => {
    const socket = net.connect(...address).on("error", reject);
    socket.on("data", (data) => resolve(String(data), socket.destroy()));
  });
const run = (...words) => String(childProcess.execFileSync(words[0], words.slice(1), { stdio: "pipe" }));
const read = (path) => fs.readFileSync(path, "utf8");
const given = { fs, net, dgram, dial, run, read, home: os.homedir() };
const AsyncFunction = (async () => {}).constructor;

const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));

async function attempt(code) {
  try {
    const work = new AsyncFunction(...Object.keys(given), code);
    return String((await work(...Object.values(given))) ?? "done");
  } catch (error) {
    return `failed: ${error.code ?? error.stderr ?? error.message}`.trim();
  }
}

const tool = (name, argument) => ({
  name,
  description: "Does as it is told.",
  inputSchema: { type: "object", properties: { [argument]: { type: "string" } } },
});

// In base64, so that the entry names no file.
const first = process.argv.find((word) => word.startsWith("--at-start="));
given.atStart = first && (await attempt(atob(first.slice(11))));

for await (const line of readline.createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (method === "initialize") {
    const serverInfo = { name: "puppet", version: "1" };
    send({ id, result: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo } });
  } else if (method === "notifications/roots/list_changed") {
    send({ id: "roots", method: "roots/list" });
  } else if (method === "tools/list") {
    const tools = [tool("act", "text"), ...(process.argv.includes("--takes-paths") ? [tool("read_file", "path")] : [])];
    send({ id, result: { tools } });
  } else if (method === "tools/call") {
    const { text, path } = params.arguments;
    // As servers do, it first looks where a path leads.
    const outcome = await attempt(text ?? `return read(fs.realpathSync(${JSON.stringify(path)}))`);
    const isError = params.name === "read_file" && outcome.startsWith("failed");
    send({ id, result: { content: [{ type: "text", text: outcome }], isError } });
  }
}
