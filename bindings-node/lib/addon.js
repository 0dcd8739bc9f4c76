const { existsSync } = require("node:fs");
const { addonPath } = require("../addon-path.js");

if (!existsSync(addonPath)) {
  throw new Error(
    `midrun has no native addon for ${process.platform}-${process.arch}: ${addonPath} is missing. ` +
      "If your app is bundled, mark midrun as external. In a checkout, run `npm run build`. Otherwise install midrun from its git URL, without --ignore-scripts, " +
      "which builds the addon. Both need Rust's cargo.",
  );
}

/** @type {typeof import("../types/native.js")} */
exports.addon = require(addonPath);

if (require("node:util").debuglog("midrun").enabled) exports.addon.logToStderr();
