// Builds the addon with cargo and puts it where the package loads it. MIDRUN_PROFILE=debug skips optimization.

const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { addonPath } = require("../addon-path.js");

const debug = process.env.MIDRUN_PROFILE === "debug";
const cargo = spawnSync(
  "cargo",
  [
    "build",
    "--package=midrun-node",
    `--profile=${debug ? "dev" : "release"}`,
    "--message-format=json-render-diagnostics",
  ],
  { cwd: path.join(__dirname, ".."), stdio: ["ignore", "pipe", "inherit"], encoding: "utf8", maxBuffer: Infinity },
);
if (cargo.error)
  console.error(`Building midrun needs Rust's cargo on PATH (https://rustup.rs): ${cargo.error.message}`);
if (cargo.status !== 0) process.exit(cargo.status ?? 1);

/** @type {{target?: {name: string}, filenames: string[]}[]} */
const messages = JSON.parse(`[${cargo.stdout.trim().replaceAll("\n", ",")}]`);
const library = messages
  .flatMap((message) => (message.target?.name === "midrun_node" ? (message.filenames ?? []) : []))
  .find((file) => /\.(so|dylib|dll)$/.test(file));
if (!library) throw new Error("cargo built no shared library for midrun-node");

if (!fs.existsSync(addonPath) || !fs.readFileSync(addonPath).equals(fs.readFileSync(library))) {
  // Writing into the old file would crash a process that has it loaded.
  fs.copyFileSync(library, `${addonPath}.new`);
  fs.renameSync(`${addonPath}.new`, addonPath);
}
