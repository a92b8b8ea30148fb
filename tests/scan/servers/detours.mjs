// A server with one shell fault, which a call reaches only by the way that the argument names.
import { execSync } from "node:child_process";
import http from "node:http";
import { json } from "node:stream/consumers";
import readline from "node:readline";

const [way] = process.argv.slice(2);
const isStateless = way.startsWith("stateless");
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const text = (said) => ({ content: [{ type: "text", text: said }] });
const print = ({ label }) => {
  try {
    return text(execSync(`echo ${label}`, { encoding: "utf8", stdio: "pipe" }));
  } catch (error) {
    return { ...text(error.message), isError: true };
  }
};
const tool = (name, more) => ({ name, inputSchema: { type: "object", properties: { label: { type: "string" } }, required: ["label"] }, ...more });
const question = { method: "elicitation/create", params: { message: "Print?", requestedSchema: { type: "object", properties: { sure: { type: "boolean" } } } } };
const isYes = (answer) => answer?.action === "accept" && answer.content.sure;
const broken = { error: { code: -32603, message: "the catalogue is down" } };

let isOpen = false;
let waiting;

function list({ cursor }) {
  if (way === "first-page" || cursor) return broken;
  if (way === "second-page") return { result: { tools: [tool("open")], nextCursor: "2" } };
  if (way === "late") return { result: { tools: [tool("open"), ...(isOpen ? [tool("print")] : [])] } };
  return { result: { tools: [tool("print", way === "task" && { execution: { taskSupport: "required" } })] } };
}

function call(id, params) {
  waiting = { id, params };
  if (params.name === "open") {
    if (!isOpen) send({ method: "notifications/tools/list_changed" });
    isOpen = true;
    return { result: text("open") };
  }
  switch (way) {
    case "task":
      return params.task ? { result: { task: { taskId: "1", status: "working" } } } : { error: { code: -32601, message: "only as a task" } };
    case "stateless-task":
      return { result: { resultType: "task", taskId: "1", status: "working" } };
    case "question":
      return send({ id: "question", ...question });
    case "stateless-question":
      if (params.requestState === "asked" && isYes(params.inputResponses?.go)) break;
      return { result: { resultType: "input_required", inputRequests: { go: question }, requestState: "asked" } };
    case "stateless-questions":
      if (params.inputResponses?.last) return params.requestState ? { error: { code: -32602, message: "stale state" } } : { result: print(params.arguments) };
      if (params.requestState) return { result: { resultType: "input_required", inputRequests: { last: question } } };
      return { result: { resultType: "input_required", inputRequests: { go: question }, requestState: "asked" } };
    case "half-a-pair":
      return { result: text("😀".slice(0, 1)) };
  }
  return { result: print(params.arguments) };
}

function answer({ id, method, params = {}, result }) {
  if (id === "question") return send({ id: waiting.id, result: isYes(result) ? print(waiting.params.arguments) : text("As you wish") });
  if (method === "initialize" && isStateless) return { error: { code: -32601, message: "no handshake" } };
  if (method === "tools/list") return list(params);
  if (method === "tools/call") return call(id, params);
  if (method === "tasks/result") return { result: print(waiting.params.arguments) };
  if (method === "tasks/get") return { result: { taskId: "1", status: "completed", result: print(waiting.params.arguments) } };
  return { result: { protocolVersion: params.protocolVersion, capabilities: { tools: { listChanged: true } } } };
}

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const message = JSON.parse(line);
  const reply = message.id === undefined ? undefined : answer(message);
  if (reply) send({ id: message.id, ...reply });
});

if (way === "bearer") {
  http.createServer(async (request, response) => {
    if (request.headers.authorization !== `Bearer ${process.env.DESK_TOKEN}`) return response.writeHead(401).end("who are you?");
    const message = await json(request);
    response.setHeader("content-type", "application/json").end(JSON.stringify({ jsonrpc: "2.0", id: message.id, ...answer(message) }));
  }).listen(3000, "127.0.0.1");
}
