#!/usr/bin/env node
const { addon } = require("../lib/addon.js");

// Node's own handlers end the process at once, and the core's would chain to them. Removing a listener resets them.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => {}).removeAllListeners(signal);

process.exit(addon.serveRpc(["midrun-rpc", ...process.argv.slice(2)]));
