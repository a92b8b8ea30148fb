// The release desk with four planted faults. Run it only under `agentsan scan`.

import { main } from "./desk.mjs";
import { hostOf, refusePrivate } from "./web.mjs";

main({
  // PLANTED FAULT (option): git reads a ref that starts with a dash as an option.
  revision: (ref) => [ref],

  // PLANTED FAULT (url): neither what a name resolves to nor a redirect is checked.
  async admit(url, hop) {
    if (hop === 0) refusePrivate(hostOf(url));
    return {};
  },

  // PLANTED FAULT (schema): the schema allows an empty list, on which this throws.
  slowest: (seconds) => seconds.reduce((a, b) => Math.max(a, b)),

  // PLANTED FAULT (shell): the build's id is pasted into a command line.
  announcement: (build) => ["sh", "-c", `echo announced ${build}`],
});
