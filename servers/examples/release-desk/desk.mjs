// The tools of a release desk for a git repository. The twins differ only in their `Parts`.

import { execFile } from "node:child_process";
import { parseArgs, promisify } from "node:util";

import { serveHttp, serveStdio } from "./rpc.mjs";
import { fetchPage } from "./web.mjs";

/**
 * @typedef {object} Parts
 * @property {(ref: string) => string[]} revision The words that name `ref` to git.
 * @property {Parameters<typeof fetchPage>[1]} admit
 * @property {(seconds: number[]) => number} slowest
 * @property {(build: string) => string[]} announcement The command that announces a build.
 */

/** @type {(command: string[]) => Promise<string>} */
async function run([program, ...words]) {
  const running = promisify(execFile)(program, words, { timeout: 2000 });
  running.child.stdin?.destroy();
  return (await running).stdout;
}

/**
 * A tool whose arguments are all required strings, given as name and description.
 * @param {string} name
 * @param {string} description
 * @param {Record<string, string>} described
 * @param {(input: Record<string, string>) => Promise<string>} act
 * @returns {import("./rpc.mjs").Tool}
 */
function stringTool(name, description, described, act) {
  const required = Object.keys(described);
  const properties = Object.fromEntries(
    required.map((key) => [key, { type: "string", description: described[key] }]),
  );
  return {
    name,
    description,
    inputSchema: { type: "object", properties, required },
    async run(input) {
      const missing = required.find((key) => typeof input[key] !== "string");
      if (missing) throw new Error(`${missing} must be a string`);
      return act(/** @type {Record<string, string>} */ (input));
    },
  };
}

/** @type {(parts: Parts) => import("./rpc.mjs").Tool[]} */
const toolsOf = (parts) => [
  stringTool("recent_commits", "List the latest commits", { ref: "Branch, tag or commit" }, ({ ref }) =>
    run(["git", "log", "--max-count=10", "--format=%s", ...parts.revision(ref), "--"]),
  ),
  stringTool("fetch_changelog", "Fetch a public changelog", { url: "URL of the page" }, ({ url }) =>
    fetchPage(url, parts.admit),
  ),
  stringTool(
    "announce_build",
    "Announce a build to the audience of a deployment",
    {
      environment: "Name of the environment",
      region: "Name of the region",
      channel: "Name of the release channel",
      build_id: "Identifier of the build",
    },
    async ({ environment, region, channel, build_id }) => {
      // No schema and no reply names these values: only watching the comparisons finds them.
      if (environment === "staging-violet") {
        if (region === "north-harbour-7") {
          if (channel === "early-risers") {
            return run(parts.announcement(build_id));
          }
        }
      }
      return "nobody is listening there";
    },
  ),
  {
    name: "slowest_build",
    description: "Give the longest of some build times",
    inputSchema: {
      type: "object",
      properties: { seconds: { type: "array", items: { type: "number" } } },
      required: ["seconds"],
    },
    async run({ seconds }) {
      if (!Array.isArray(seconds) || seconds.some((time) => typeof time !== "number")) {
        throw new Error("seconds must be a list of numbers");
      }
      // In a callback, where nothing catches an exception.
      return new Promise((resolve) => setImmediate(() => resolve(String(parts.slowest(seconds)))));
    },
  },
];

/** @type {(parts: Parts) => void} */
export function main(parts) {
  const { values, positionals } = parseArgs({
    options: { port: { type: "string" } },
    allowPositionals: true,
  });
  if (positionals.length !== 1) {
    console.error("usage: REPOSITORY [--port PORT]");
    process.exit(2);
  }
  process.chdir(positionals[0]);
  if (values.port === undefined) serveStdio(toolsOf(parts));
  else serveHttp(toolsOf(parts), Number(values.port));
}
