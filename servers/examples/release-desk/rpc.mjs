// Just enough MCP to serve tools, over stdio or Streamable HTTP, with no dependencies.

import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

/**
 * @typedef {object} Tool
 * @property {string} name
 * @property {string} description
 * @property {object} inputSchema
 * @property {(input: Record<string, unknown>) => Promise<string>} run
 *
 * @typedef {{ name?: string, arguments?: Record<string, unknown>, protocolVersion?: string }} Params
 */

const REVISIONS = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/** @type {(tool: Tool | undefined, params: Params) => Promise<object>} */
async function call(tool, params) {
  try {
    if (!tool) throw new Error("no such tool");
    return { content: [{ type: "text", text: await tool.run(params.arguments ?? {}) }] };
  } catch (error) {
    return { content: [{ type: "text", text: String(error) }], isError: true };
  }
}

/** @type {(tools: Tool[], method: string, params: Params) => Promise<object | undefined>} */
async function resultOf(tools, method, params) {
  switch (method) {
    case "initialize":
      return {
        protocolVersion: REVISIONS.find((known) => known === params.protocolVersion) ?? REVISIONS[0],
        capabilities: { tools: {} },
        serverInfo: { name: "release-desk", version: "1.0.0" },
      };
    case "ping":
      return {};
    case "tools/list":
      return { tools };
    case "tools/call":
      return call(tools.find((tool) => tool.name === params.name), params);
    default:
      return undefined;
  }
}

/**
 * Gives nothing for a message that needs no reply.
 * @type {(tools: Tool[], message: string) => Promise<string | undefined>}
 */
async function replyTo(tools, message) {
  /** @type {(id: unknown, outcome: object) => string} */
  const reply = (id, outcome) => JSON.stringify({ jsonrpc: "2.0", id, ...outcome });
  try {
    const { id, method, params } = JSON.parse(message);
    if (id === undefined || method === undefined) return undefined;
    const result = await resultOf(tools, method, params ?? {});
    return reply(id, result ? { result } : { error: { code: -32601, message: "no such method" } });
  } catch {
    return reply(null, { error: { code: -32700, message: "not a JSON-RPC message" } });
  }
}

/** @type {(tools: Tool[]) => void} */
export function serveStdio(tools) {
  createInterface({ input: process.stdin }).on("line", async (line) => {
    const reply = await replyTo(tools, line);
    if (reply) console.log(reply);
  });
}

/** @type {(tools: Tool[], port: number) => void} */
export function serveHttp(tools, port) {
  const server = createServer(async (request, response) => {
    // Only a browser sends Origin, and no web page has any business here.
    if (request.headers.origin) return response.writeHead(403).end();
    if (request.url !== "/mcp") return response.writeHead(404).end();
    if (request.method !== "POST") return response.writeHead(405, { allow: "POST" }).end();
    const reply = await replyTo(tools, await text(request).catch(() => ""));
    return response.writeHead(reply ? 200 : 202, { "content-type": "application/json" }).end(reply);
  });
  server.listen(port, "127.0.0.1", () => {
    const bound = /** @type {import("node:net").AddressInfo} */ (server.address());
    console.error(`http://127.0.0.1:${bound.port}/mcp`);
  });
}
