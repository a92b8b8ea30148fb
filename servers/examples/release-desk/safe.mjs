// The release desk without its faults.

import { lookup } from "node:dns/promises";

import { main } from "./desk.mjs";
import { hostOf, refusePrivate } from "./web.mjs";

main({
  revision: (ref) => ["--end-of-options", ref],

  // Every hop dials the addresses that were checked, so a second look-up can't change them.
  async admit(url) {
    const addresses = await lookup(hostOf(url), { all: true });
    for (const { address } of addresses) refusePrivate(address);
    const [{ address, family }] = addresses;
    return {
      lookup: (_name, options, done) => (options.all ? done(null, addresses) : done(null, address, family)),
    };
  },

  slowest: (seconds) => seconds.reduce((a, b) => Math.max(a, b), 0),

  announcement: (build) => ["printf", "%s\\n", `announced ${build}`],
});
