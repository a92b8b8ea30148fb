// The official TypeScript client, found through NODE_PATH. It takes the same plan as client.py.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function transcript({ command, url }, calls) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(
    url
      ? new StreamableHTTPClientTransport(new URL(url))
      : new StdioClientTransport({ command: command[0], args: command.slice(1), env: process.env }),
  );
  const replies = [await client.listTools()];
  for (const [name, values] of calls) {
    replies.push(await client.callTool({ name, arguments: values }));
  }
  await client.close();
  return { replies };
}

async function main(plan) {
  const transcripts = [];
  for (const target of plan.targets) {
    transcripts.push(await transcript(target, plan.calls));
  }
  console.log(JSON.stringify(transcripts));
}

main(JSON.parse(process.argv[2]));
