const path = require("node:path");

/** One package can hold the addons of several platforms side by side. */
exports.addonPath = path.join(__dirname, `midrun.${process.platform}-${process.arch}.node`);
