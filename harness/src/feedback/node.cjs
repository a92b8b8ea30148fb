// Preloaded into every Node process in the sandbox. Has the server's own files instrumented as
// they load, and hands their marks to the fuzzer before each reply leaves.
"use strict";

const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const Module = require("node:module");
const net = require("node:net");
const path = require("node:path");
const { fileURLToPath, pathToFileURL } = require("node:url");
const { isMainThread } = require("node:worker_threads");

const MARKS_FILE = "/.sandbox/marks";
const COUNTERS = 65536;
const INSTALLED = /^.*\/node_modules\/(?:@[^/]+\/)?[^/]+\//;

/** The folder of the installed package that is the server, or "" for a project's own files. */
let ownPackage = "";

/**
 * Launchers such as npm and tsx are Node programs too, and their code is not under test.
 * @returns {string | undefined} what `ownPackage` should be, if this process may be the server
 */
function findOwnPackage() {
  if (!process.argv[1] || !fs.existsSync(process.argv[1])) return "";
  const installed = INSTALLED.exec(fs.realpathSync(process.argv[1]))?.[0];
  if (!installed) return "";
  const isServer = /mcp|modelcontextprotocol/i.test(manifestIn(installed)) || wasInstalledAlone(installed);
  return isServer ? installed : undefined;
}

/**
 * @param {string} folder
 * @returns {string}
 */
function manifestIn(folder) {
  const file = path.join(folder, "package.json");
  return fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "";
}

/**
 * A scan, like npx, installs a package as the one dependency of a project with no name.
 * @param {string} installed
 * @returns {boolean}
 */
function wasInstalledAlone(installed) {
  const [project, name] = installed.slice(0, -1).split("/node_modules/");
  try {
    const manifest = JSON.parse(manifestIn(project));
    return !manifest.name && Object.keys(manifest.dependencies).join() === name;
  } catch {
    return false;
  }
}

/**
 * @param {string} file
 * @returns {boolean}
 */
function isOwn(file) {
  return (INSTALLED.exec(file)?.[0] ?? ownPackage) === ownPackage && !file.startsWith("/.sandbox/");
}

/**
 * @param {string} file
 * @param {string | Uint8Array} source
 * @returns {string | Uint8Array}
 */
function instrument(file, source) {
  try {
    return execFileSync("/.sandbox/agentsan", ["--internal-instrument", file], {
      input: source,
      encoding: "utf8",
      maxBuffer: Infinity,
      stdio: ["pipe", "pipe", "ignore"],
    });
  } catch {
    // A file that we can't parse runs as it is.
    return source;
  }
}

/**
 * @param {Uint8Array} marks
 * @param {() => void} afterwards
 */
function shareBeforeEachWrite(marks, afterwards) {
  const file = fs.openSync(MARKS_FILE, "a");
  // A buffer searches natively, and a call marks few of the counters.
  const own = Buffer.from(marks.buffer);
  const marked = new Uint16Array(COUNTERS);
  const share = () => {
    let count = 0;
    for (let at = own.indexOf(1); at >= 0; at = own.indexOf(1, at + 1)) {
      own[at] = 0;
      marked[count++] = at;
    }
    if (count > 0) fs.writeSync(file, marked, 0, 2 * count);
    afterwards();
  };
  // Both a piped stdout and an HTTP connection are sockets.
  for (const name of ["_write", "_writev"]) {
    const write = Reflect.get(net.Socket.prototype, name);
    /**
     * @this {{ fd?: number }}
     * @param {unknown[]} parts
     */
    const sharingWrite = function (...parts) {
      if (this.fd !== 2) share();
      return write.apply(this, parts);
    };
    Reflect.set(net.Socket.prototype, name, sharingWrite);
  }
  process.on("exit", share);
}

function instrumentCommonJs() {
  const compile = Reflect.get(Module.prototype, "_compile");
  /**
   * @this {Module}
   * @param {string} source
   * @param {string} file
   * @param {unknown[]} rest
   */
  const instrumentingCompile = function (source, file, ...rest) {
    return compile.call(this, isOwn(file) ? instrument(file, source) : source, file, ...rest);
  };
  Reflect.set(Module.prototype, "_compile", instrumentingCompile);
}

// ES modules load on another thread, which takes these two hooks from this same file.

/** @param {string} folder */
exports.initialize = (folder) => {
  ownPackage = folder;
};

/** @type {import("node:module").LoadHook} */
exports.load = async (url, context, nextLoad) => {
  const loaded = await nextLoad(url, context);
  const file = url.startsWith("file:") ? fileURLToPath(url) : "";
  if (!file || !loaded.source || !loaded.format?.startsWith("module") || !isOwn(file)) return loaded;
  return { ...loaded, source: instrument(file, /** @type {string | Uint8Array} */ (loaded.source)) };
};

const found = isMainThread ? findOwnPackage() : undefined;
if (found !== undefined) {
  ownPackage = found;
  const marks = new Uint8Array(COUNTERS);
  Object.defineProperty(globalThis, "__agentsan", { value: marks });
  shareBeforeEachWrite(marks, require("./hooks.cjs").install(isOwn));
  require("./replies.cjs").install();
  instrumentCommonJs();
  Module.register?.(pathToFileURL(__filename), { data: ownPackage });
}
