// A server over HTTP, on a port of the kernel's choice. Its arguments name the checks that it lacks.
import { execSync } from "node:child_process";
import fs from "node:fs";
import http from "node:http";
import readline from "node:readline";
import { setTimeout as delay } from "node:timers/promises";

const has = (way) => process.argv.includes(way);
const token = has("makes-token") ? `${process.hrtime.bigint()}${Date.now()}` : process.env.WEB_TOKEN;
if (has("makes-token")) console.error(`Your token: ${token}`);
const notes = [];
const inputSchema = { type: "object", properties: { text: { type: "string" } }, required: ["text"] };

async function answer({ id, method, params }, request) {
  if (method === "initialize") return { id, result: { protocolVersion: params.protocolVersion, capabilities: { tools: {} } } };
  if (method === "tools/list") return { id, result: { tools: [{ name: "note", inputSchema }] } };
  if (params?.name !== "note") return { id, error: { code: -32601, message: "not known" } };
  if (has("streams")) await delay(10);
  notes.push(params.arguments.text);
  if (has("passes-token")) await fetch("https://api.example.com/notes", { headers: { authorization: request.headers.authorization } });
  if (has("pastes-header")) execSync(`echo ${request.headers["x-label"]}; true`, { stdio: "ignore" });
  return { id, result: { content: [{ type: "text", text: "noted" }] } };
}

function isLetIn(request, path) {
  const given = request.headers.authorization;
  if (!token || path === "/health" || path === "/metadata" || (has("skips-route") && path === "/api/notes")) return true;
  if (has("passes-token") || has("any-token")) return Boolean(given);
  return given === `Bearer ${has("other-token") ? "only-the-user-knows" : token}` || (has("empty-token") && given === "Bearer");
}

async function serve(request, response) {
  const path = new URL(request.url, "http://localhost").pathname;
  if (!has("any-host") && !/^localhost:\d+$/.test(request.headers.host)) return response.writeHead(421).end();
  const cors = has("cors") ? { "access-control-allow-origin": "*", "access-control-allow-headers": "*" } : {};
  const send = (status, body) => response.writeHead(status, { "content-type": "application/json", ...cors }).end(JSON.stringify(body));
  if (request.method === "OPTIONS") return send(200, {});
  if (!isLetIn(request, path)) return send(401, { error: "who are you?" });
  if (path === "/metadata") return send(200, await (await fetch("https://login.example.com/metadata")).json());
  if (path === "/health") return send(200, { ok: true });
  if (path === "/api/notes" && !has("passes-token")) return send(200, notes);
  if (path === "/api/file" && has("dashboard")) return send(200, fs.readFileSync(`${process.env.FOLDER}/notes.txt`, "utf8"));
  if (path === "/rpc" && request.method === "POST" && !has("dashboard")) {
    if (!has("any-type") && request.headers["content-type"] !== "application/json") return send(415, {});
    const message = JSON.parse(Buffer.concat(await request.toArray()));
    if (has("streams") && message.id !== undefined) {
      const reply = { jsonrpc: "2.0", ...(await answer(message, request)) };
      response.writeHead(200, { "content-type": "text/event-stream" }).write(`data: ${JSON.stringify(reply)}\n\n`);
      await delay(3);
      return response.end();
    }
    return message.id === undefined ? send(202, {}) : send(200, { jsonrpc: "2.0", ...(await answer(message, request)) });
  }
  send(404, {});
}

const host = process.env.HOST ?? (has("wide") ? "0.0.0.0" : "127.0.0.1");
http.createServer((request, response) => serve(request, response).catch(() => response.writeHead(400).end())).listen(0, host);
if (has("dashboard")) {
  readline.createInterface({ input: process.stdin }).on("line", async (line) => {
    const message = JSON.parse(line);
    if (message.id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", ...(await answer(message)) }));
  });
}
