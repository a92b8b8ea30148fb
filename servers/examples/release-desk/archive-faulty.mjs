// The archive with a planted fault. Outside the sandbox, give it honest calls only.

import { main } from "./archive.mjs";

// PLANTED FAULT (shell): the label is pasted into a command line.
main((label) => ["sh", "-c", `echo printed ${label}`]);
