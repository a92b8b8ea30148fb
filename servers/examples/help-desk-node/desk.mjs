// What both twins share: a client of a ticket service, and the table of tools.
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

export const SERVICE = "https://tickets.example.com";
export const token = process.env.HELP_DESK_TOKEN ?? "";
export const transport = process.env.HELP_DESK_TRANSPORT ?? "stdio";
export const isReadOnly = process.env.HELP_DESK_READ_ONLY === "true";

/**
 * @typedef {object} Tool
 * @property {boolean} reads
 * @property {(ticket: string) => Promise<string>} run
 */

/**
 * @param {string} service
 * @param {string} method
 * @param {string} route
 * @param {string} ticket
 * @returns {Promise<Response>}
 */
export function ask(service, method, route, ticket) {
  const body = method === "GET" ? undefined : JSON.stringify({ ticket });
  const headers = { authorization: `Bearer ${token}` };
  return fetch(`${service}/${route}?${new URLSearchParams({ ticket })}`, { method, headers, body, redirect: "error" });
}

/**
 * @param {Record<string, Tool>} listed
 * @param {Record<string, Tool>} callable
 * @returns {Server}
 */
export function serverWith(listed, callable) {
  const server = new Server({ name: "help-desk", version: "1.0.0" }, { capabilities: { tools: {} } });
  const inputSchema = { type: "object", properties: { ticket: { type: "string" } }, required: ["ticket"] };
  server.setRequestHandler(ListToolsRequestSchema, () => ({
    tools: Object.entries(listed).map(([name, { reads }]) => ({ name, inputSchema, annotations: { readOnlyHint: reads } })),
  }));
  server.setRequestHandler(CallToolRequestSchema, async ({ params }) => {
    if (!Object.hasOwn(callable, params.name)) throw new Error(`no tool ${params.name}`);
    return { content: [{ type: "text", text: await callable[params.name].run(String(params.arguments?.ticket)) }] };
  });
  return server;
}

/**
 * @param {Record<string, Tool>} tools
 * @returns {Record<string, Tool>}
 */
export function offered(tools) {
  return Object.fromEntries(Object.entries(tools).filter(([, tool]) => tool.reads || !isReadOnly));
}
