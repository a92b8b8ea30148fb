// The archive without its fault.

import { main } from "./archive.mjs";

main((label) => ["printf", "%s\\n", `printed ${label}`]);
