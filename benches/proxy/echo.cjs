// An echo server with no SDK, so that little of a round trip is its own.
// Usage: echo.cjs TOOLS_FILE
const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");

/** @type {Record<string, (params: Record<string, unknown>) => unknown>} */
const results = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "echo", version: "1" },
  }),
  "tools/list": () => ({ tools: JSON.parse(readFileSync(process.argv[2], "utf8")) }),
  "tools/call": (params) => ({
    content: [{ type: "text", text: JSON.stringify(params.arguments) }],
  }),
};

createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id !== undefined) {
    const result = results[method]?.(params) ?? {};
    process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id, result })}\n`);
  }
});
