// Its flaw lies behind a host's reply, so a reproducer needs the `routes` of version 2.
import { execSync } from "node:child_process";
import { createInterface } from "node:readline";

const inputSchema = { type: "object", properties: { label: { type: "string" } }, required: ["label"] };

async function printLabel(label) {
  const { shipment } = await (await fetch("https://shop.example/orders/latest")).json();
  if (shipment.carrier.code.length < 1) throw new Error("no carrier");
  return execSync(`echo ${label}`, { encoding: "utf8", stdio: "pipe" });
}

async function answer({ method, params }) {
  if (method === "tools/list") return { tools: [{ name: "print_label", description: "Print a label", inputSchema }] };
  if (method !== "tools/call") return { protocolVersion: params?.protocolVersion, capabilities: { tools: {} } };
  try {
    return { content: [{ type: "text", text: await printLabel(params.arguments.label) }] };
  } catch (error) {
    return { isError: true, content: [{ type: "text", text: error.message }] };
  }
}

createInterface({ input: process.stdin }).on("line", async (line) => {
  const request = JSON.parse(line);
  if (request.id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id: request.id, result: await answer(request) }));
});
