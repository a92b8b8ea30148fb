// Preloaded into npm while it downloads. It needs another program only for a dependency from git,
// which it would then build, with that repository's own scripts and .npmrc.
"use strict";

const childProcess = require("node:child_process");
const fs = require("node:fs");

const REFUSED = 77;

/** @param {...unknown} call */
function refuse(...call) {
  const words = /** @type {{args?: string[]}} */ (call[0]).args ?? call.flat();
  fs.writeSync(2, `\nrefused: ${words.filter((word) => typeof word === "string").join(" ")}\n`);
  process.exit(REFUSED);
}

Object.assign(childProcess.ChildProcess.prototype, { spawn: refuse });
Object.assign(childProcess, { spawnSync: refuse, execSync: refuse, execFileSync: refuse });
