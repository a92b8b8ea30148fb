// Written by `agentsan wrap`, and removed by `agentsan unwrap`. It hands opencode's prompts and tool
// calls to agentsan, in the form of Claude Code's hooks.
import { spawn } from "node:child_process";

const COMMAND = ["agentsan"];

/** @typedef {Record<string, any>} Given What opencode passes, which differs with its version. */
/** @typedef {(event: Given, detail: any, reply?: unknown) => Promise<unknown>} Hook */

/**
 * Gives the reason for a refusal, if there is one. With agentsan gone, there is none.
 * @param {object} event
 * @returns {Promise<string>}
 */
function tell(event) {
  return new Promise((resolve) => {
    const hook = spawn(COMMAND[0], COMMAND.slice(1), { stdio: ["pipe", "pipe", "ignore"] });
    let answer = "";
    hook.on("error", () => resolve(""));
    hook.on("close", () => resolve(answer && JSON.parse(answer).hookSpecificOutput.permissionDecisionReason));
    hook.stdout.setEncoding("utf8").on("data", (text) => (answer += text));
    hook.stdin.on("error", () => {}).end(JSON.stringify(event));
  });
}

/** @type {(cwd: string) => Record<"prompt" | "before" | "after", Hook>} */
function hooks(cwd) {
  /** @type {(name: string, event: Given, rest: object) => Promise<string>} */
  const about = (hook_event_name, { sessionID, tool }, rest) =>
    tell({ hook_event_name, cwd, session_id: sessionID, tool_name: tool, ...rest });
  return {
    prompt: (event, prompt) => about("UserPromptSubmit", event, { prompt }),
    async before(event, input) {
      const refusal = await about("PreToolUse", event, { tool_input: input ?? {} });
      if (refusal) throw new Error(refusal);
    },
    after: (event, input, reply) => about("PostToolUse", event, { tool_input: input ?? {}, tool_response: reply }),
  };
}

export default {
  id: "agentsan",
  /** @type {(given: Given) => Promise<Record<string, Hook>>} For opencode 1. */
  async server({ directory }) {
    const { prompt, before, after } = hooks(directory);
    /** @param {Given[]} parts */
    const typed = (parts) => parts.filter((part) => part.type === "text" && !part.synthetic);
    return {
      "chat.message": (event, { parts }) => prompt(event, typed(parts).map((part) => part.text).join("\n")),
      "tool.execute.before": (event, { args }) => before(event, args),
      "tool.execute.after": (event, result) => after(event, event.args, result?.output ?? result),
    };
  },
  /**
   * For opencode 2.
   * @typedef {{hook: (name: string, run: (event: Given) => unknown) => Promise<void>}} Registry
   * @param {{location: Given, session: Registry, tool?: Registry}} given
   */
  async setup({ location, session, tool }) {
    if (!tool?.hook) return;
    const { prompt, before, after } = hooks(location.directory);
    await session.hook("prompt", (event) => prompt(event, event.prompt.text));
    await tool.hook("execute.before", (event) => before(event, event.input));
    await tool.hook("execute.after", (event) => after(event, event.input, event.result?.content ?? event.error?.message));
  },
};
