// Runs a sample program from a skill's text. A name or a module that the sample leaves out is
// inert, so that the arguments of a call to it are still worked out.
"use strict";

const { createRequire } = require("node:module");

const UNFINISHED = "agentsan: unfinished sample";
/** A sample may listen, or ask again and again. */
const MOST_MILLISECONDS = 3000;
const IMPORT = /^import\s+(?:([\w$]+)\s*,?\s*)?(?:\*\s+as\s+([\w$]+)|(\{[^}]*\}))?\s*(?:from\s*)?(["'][^"']+["'])/gm;

/** @type {unknown} */
const inert = new Proxy(function () {}, {
  get(_, key) {
    if (key === Symbol.toPrimitive) return () => "sample";
    if (key === Symbol.iterator) return () => [inert].values();
    return key === "then" || typeof key === "symbol" ? undefined : inert;
  },
  apply: () => inert,
  construct: () => Object(inert),
});

/** @param {string} name */
function load(name) {
  try {
    return createRequire(`${process.cwd()}/`)(name);
  } catch {
    return inert;
  }
}

function giveUp() {
  console.error(UNFINISHED);
  process.exit();
}

const source = String(process.argv.pop())
  .replace(IMPORT, (_, first, whole, members, name) => {
    const bindings = [first, whole, members?.replace(/\sas\s/g, ": ")].filter(Boolean);
    return `require(${name});${bindings.map((it) => `const ${it} = require(${name});`).join("")}`;
  })
  .replace(/^export\s+default\s/gm, "void ")
  .replace(/^export\s/gm, "");
const scope = new Proxy({}, {
  has: (_, name) => name === "require" || !(name in globalThis),
  get: (_, name) => (name === "require" ? load : typeof name === "symbol" ? undefined : inert),
});
process.on("uncaughtException", giveUp);
setTimeout(giveUp, MOST_MILLISECONDS).unref();
new Function("scope", `with (scope) return (async () => {\n${source}\n})();`)(scope);
