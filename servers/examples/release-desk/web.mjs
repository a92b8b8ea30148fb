// Fetches a page, following redirects, and tells private addresses from public ones.

import http from "node:http";
import https from "node:https";
import { BlockList, isIP } from "node:net";

const MOST_REDIRECTS = 5;
const MOST_CHARACTERS = 2000;

const PRIVATE = new BlockList();
const RANGES = `0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12
  192.0.0.0/24 192.168.0.0/16 198.18.0.0/15 224.0.0.0/3
  ::/96 64:ff9b::/32 2001::/32 2002::/16 fc00::/7 fe80::/9 ff00::/8`;
for (const range of RANGES.split(/\s+/)) {
  const [network, bits] = range.split("/");
  PRIVATE.addSubnet(network, Number(bits), isIP(network) === 6 ? "ipv6" : "ipv4");
}

/**
 * Throws for a private address. A name passes.
 * @type {(host: string) => void}
 */
export function refusePrivate(host) {
  if (isIP(host) && PRIVATE.check(host, isIP(host) === 6 ? "ipv6" : "ipv4")) {
    throw new Error("private addresses are not allowed");
  }
}

/** @type {(url: URL) => string} */
export const hostOf = (url) => url.hostname.replace(/^\[|\]$/g, "");

/**
 * `admit` sees each hop before it is dialled, and gives the options to dial it with.
 * @type {(start: string, admit: (url: URL, hop: number) => Promise<http.RequestOptions>) => Promise<string>}
 */
export async function fetchPage(start, admit) {
  let url = new URL(start);
  for (let hop = 0; hop <= MOST_REDIRECTS; hop++) {
    if (!["http:", "https:"].includes(url.protocol)) throw new Error("only http and https");
    const options = { ...(await admit(url, hop)), agent: false, signal: AbortSignal.timeout(2000) };
    /** @type {http.IncomingMessage} */
    const response = await new Promise((resolve, reject) => {
      (url.protocol === "https:" ? https : http).get(url, options, resolve).on("error", reject);
    });
    const { statusCode = 0, headers } = response;
    if (statusCode < 300 || statusCode > 399 || !headers.location) return beginning(response);
    response.destroy();
    url = new URL(headers.location, url);
  }
  throw new Error("too many redirects");
}

/** @type {(response: http.IncomingMessage) => Promise<string>} */
async function beginning(response) {
  let page = "";
  for await (const chunk of response.setEncoding("utf8")) {
    page += chunk;
    if (page.length >= MOST_CHARACTERS) break;
  }
  return page.slice(0, MOST_CHARACTERS);
}
