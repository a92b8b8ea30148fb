// Tells the fuzzer what each dangerous call is given, and which of the server's lines led there.
"use strict";

const fs = require("node:fs");
const { fileURLToPath } = require("node:url");
const { isProxy } = require("node:util").types;

const HITS_FILE = "/.sandbox/hits";
const MOST_HITS = 128;
const MOST_PER_SITE = 6;
const MOST_FRAMES = 24;
const MOST_TEXTS = 16;
const LONGEST_TEXT = 8192;
/** A compiler that runs after us moves the lines of these. */
const COMPILED = /\.[cm]?tsx?$/;
const FILE_CALLS = "open readFile writeFile appendFile readdir unlink rm mkdir rename copyFile";

const { openSync, writeSync } = fs;
const { stringify } = JSON;
const { isArray } = Array;

/**
 * The strings in a value, found without running any of the server's code.
 * @param {unknown} value
 * @param {number} depth
 * @returns {string[]}
 */
function textsOf(value, depth) {
  if (typeof value === "string") return [value.slice(0, LONGEST_TEXT)];
  if (typeof value !== "object" || value === null || isProxy(value) || depth === 0) return [];
  if (value instanceof URL) return [value.href];
  if (Buffer.isBuffer(value)) return [value.toString("latin1", 0, LONGEST_TEXT)];
  if (!isArray(value) && Object.getPrototypeOf(value) !== Object.prototype) return [];
  const keys = Object.keys(value).slice(0, MOST_TEXTS);
  return keys.flatMap((key) => textsOf(Object.getOwnPropertyDescriptor(value, key)?.value, depth - 1));
}

/**
 * @param {Function} hook the frames from here inwards are ours
 * @returns {[string, number, number | null][]}
 */
function stackOf(hook) {
  const { prepareStackTrace, stackTraceLimit } = Error;
  /** @type {{ stack?: NodeJS.CallSite[] }} */
  const holder = {};
  Object.assign(Error, { prepareStackTrace: (/** @type {Error} */ _, /** @type {unknown} */ sites) => sites, stackTraceLimit: MOST_FRAMES });
  try {
    Error.captureStackTrace(holder, hook);
    return (holder.stack ?? []).map((site) => {
      const file = site.getFileName() ?? "";
      return [file.startsWith("file:") ? fileURLToPath(file) : file, site.getLineNumber() ?? 0, null];
    });
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

/**
 * @param {(file: string) => boolean} isOwn
 * @returns {() => void} makes it tell again what it has told already
 */
exports.install = (isOwn) => {
  const file = openSync(HITS_FILE, "a");
  const told = new Set();
  /** @type {Map<string, number>} */
  const counts = new Map();

  /** @type {(hook: Function, kind: string, value: unknown, place?: [number, number]) => void} */
  const tell = (hook, kind, value, place) => {
    try {
      if (told.size >= MOST_HITS) return;
      const texts = textsOf(value, 1);
      if (kind === "unknown" && !texts.some((text) => /[\s/]/.test(text))) return;
      if (!place && (texts.length === 0 || /^\/\.sandbox\/|\/node_modules\/.*\.[cm]?js$/.test(texts[0]))) return;
      const [site, said] = [`${kind} ${place}`, texts.join("\0")];
      const count = counts.get(site) ?? 0;
      // Where the server makes the call itself, the hook at that call has told of it.
      if (told.has(site + said) || (place ? count >= MOST_PER_SITE : told.has(`at ${kind} ${said}`))) return;
      told.add(site + said).add(place ? `at ${kind} ${said}` : site + said);
      counts.set(site, count + 1);
      const frames = stackOf(hook);
      if (place && frames.length > 0) frames[0] = [frames[0][0], ...place];
      const stack = frames.filter(([name, , column]) => name.startsWith("/") && isOwn(name) && (column !== null || !COMPILED.test(name)));
      writeSync(file, `${stringify({ kind, texts: texts.map((text) => Buffer.from(text).toString()), stack })}\n`);
    } catch {
      // The server may have frozen or closed what we use, and must run all the same.
    }
  };

  /** @type {<T>(kind: string, line: number, column: number, value: T) => T} */
  const atCall = (kind, line, column, value) => (tell(atCall, kind, value, [line, column]), value);
  Object.defineProperty(globalThis, "__agentsanHit", { value: atCall });

  /** @type {(kind: string, owner: object, names: string[], pick?: (parts: unknown[]) => unknown) => void} */
  const wrap = (kind, owner, names, pick = (parts) => parts[0]) => {
    /** @type {(target: Function, self: unknown, parts: unknown[]) => unknown} */
    const apply = (target, self, parts) => (tell(apply, kind, pick(parts)), Reflect.apply(target, self, parts));
    for (const name of names) Reflect.set(owner, name, new Proxy(Reflect.get(owner, name), { apply }));
  };
  // For calls that a library makes on the server's behalf.
  const programs = require("node:child_process");
  const fileCalls = FILE_CALLS.split(" ");
  wrap("program", programs.ChildProcess.prototype, ["spawn"], ([options]) => Reflect.get(Object(options), "args"));
  wrap("program", programs, ["execSync", "execFileSync", "spawnSync"], ([name, rest]) => [name, ...(isArray(rest) ? rest : [])]);
  wrap("path", fs, [...fileCalls, ...fileCalls.map((name) => `${name}Sync`), "createReadStream", "createWriteStream"]);
  wrap("path", fs.promises, fileCalls);
  wrap("look-up", fs, ["existsSync", "stat", "statSync", "access", "accessSync"]);
  wrap("look-up", fs.promises, ["stat", "access"]);
  if ("fetch" in globalThis) wrap("request", globalThis, ["fetch"]);
  require("node:diagnostics_channel").subscribe("http.client.request.start", function atRequest(message) {
    tell(atRequest, "request", Reflect.get(Object(message), "request").path);
  });
  return () => (told.clear(), counts.clear());
};
