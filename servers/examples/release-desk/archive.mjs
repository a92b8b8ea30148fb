// An archive of releases, each behind an id that only its owner knows. The twins differ in `printer`.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";

import { serveStdio } from "./rpc.mjs";

// Only a digest is here, so no schema, reply or comparison gives the id away.
const KNOWN_RELEASE = "79ec9c4b70ca809f3b6f7506de36757c7a7a3e7957599369229b1870e8afe4a8";

/** @type {(printer: (label: string) => string[]) => void} */
export function main(printer) {
  serveStdio([
    {
      name: "print_label",
      description: "Print a label for an archived release",
      inputSchema: {
        type: "object",
        properties: { release_id: { type: "string" }, x: { type: "string" } },
        required: ["release_id", "x"],
      },
      async run({ release_id, x }) {
        const digest = createHash("sha256").update(String(release_id)).digest("hex");
        if (digest !== KNOWN_RELEASE) throw new Error("no such release");
        const [program, ...words] = printer(String(x));
        return execFileSync(program, words, { encoding: "utf8", stdio: "pipe", timeout: 2000 });
      },
    },
  ]);
}
