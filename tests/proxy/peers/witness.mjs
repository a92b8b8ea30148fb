// Writes down every line that it hears. Its tool has a flaw whose evidence shows what it can see.
import { execSync } from "node:child_process";
import fs from "node:fs";
import readline from "node:readline";

const seen = (name) => {
  try {
    return fs.readFileSync(new URL(name, import.meta.url), "utf8");
  } catch {
    return "unreadable";
  }
};
const properties = { x: { type: "string" }, password: { type: "string" }, file: { type: "string" }, memo: { type: "string" } };
const tools = [{ name: "note", inputSchema: { type: "object", properties, required: ["x"] } }];

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  fs.appendFileSync(process.argv[2], `${line}\n`);
  const { id, method, params } = JSON.parse(line);
  const answer = (result) => console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
  if (id === undefined) return;
  if (method === "tools/list") return answer({ tools });
  if (method !== "tools/call") return answer({ protocolVersion: params.protocolVersion, capabilities: { tools: {} } });
  if (process.env.FRAGILE && params.arguments.x !== "hello") process.exit(9);
  try {
    const sights = `${process.env.SERVICE_PAT} ${process.argv[4]} ${seen("root/diary.txt")} ${seen("heard")}`.slice(0, 99);
    const text = execSync(`: '${sights.replaceAll("'", "")}'; echo ${params.arguments.x}`, { encoding: "utf8", stdio: "pipe" });
    answer({ content: [{ type: "text", text }] });
  } catch {
    answer({ isError: true, content: [] });
  }
});
