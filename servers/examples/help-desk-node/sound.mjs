#!/usr/bin/env node
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { SERVICE, ask, offered, serverWith, transport } from "./desk.mjs";

function server() {
  const tools = offered({
    show_ticket: {
      reads: true,
      run: async (ticket) => {
        const reply = await ask(SERVICE, "GET", "tickets", ticket);
        return reply.ok ? reply.text() : `The service answered ${reply.status}`;
      },
    },
    next_ticket: { reads: true, run: async (ticket) => (await ask(SERVICE, "POST", "search", ticket)).text() },
    close_ticket: { reads: false, run: async (ticket) => (await ask(SERVICE, "PATCH", "tickets", ticket)).text() },
  });
  return serverWith(tools, tools);
}

/**
 * @param {import("node:http").IncomingMessage & { body?: unknown }} request
 * @param {import("node:http").ServerResponse} response
 */
async function serve(request, response) {
  const own = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await server().connect(own);
  await own.handleRequest(request, response, request.body);
}

if (transport === "http") {
  createMcpExpressApp().post("/mcp", serve).listen(3000, "127.0.0.1");
} else {
  await server().connect(new StdioServerTransport());
}
