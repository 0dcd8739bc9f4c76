const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const { root, startNode, tempDir } = require("./support.js");

test("import, require and the checkout's path give the same things", async () => {
  assert.deepEqual({ ...(await import("midrun")) }, require("midrun"));
  assert.equal(require(root), require("midrun"));
});

test("loading leaves the process its huge pages", { skip: process.platform !== "linux" }, () => {
  require("midrun");
  const setting = (pid) => fs.readFileSync(`/proc/${pid}/status`, "utf8").match(/THP_enabled.*/)?.[0];
  assert.equal(setting(process.pid), setting(process.ppid));
});

test("the bundle keeps the name of each class", () => {
  for (const name of ["MidrunError", "ScriptedModel", "Session", "SessionStore", "Supervisor"]) {
    assert.equal(require("midrun")[name].name, name);
  }
});

test("a missing addon is explained at load", async (t) => {
  const copy = tempDir(t);
  fs.copyFileSync(path.join(root, "bindings-node/index.js"), path.join(copy, "index.js"));
  const { status, stderr } = await startNode([copy]).ended;
  assert.equal(status, 1);
  assert.match(stderr, RegExp(`no native addon for ${process.platform}-${process.arch}.*npm run build`));
});

for (const [format, file] of Object.entries({ cjs: "app.cjs", esm: "app.mjs" })) {
  test(`an app that is bundled as ${format} is told to mark midrun external`, async (t) => {
    const outfile = path.join(tempDir(t), file);
    const stdin = { contents: 'import { Session } from "midrun"; new Session();', resolveDir: root };
    require("esbuild").buildSync({ stdin, outfile, format, bundle: true, platform: "node", logLevel: "silent" });
    assert.match((await startNode([outfile]).ended).stderr, /^Error: .*mark midrun as external/m);
  });
}

test("the generated types match the schema", async () => {
  const { status, stderr } = await startNode(["bindings-node/scripts/generate-types.js", "--check"]).ended;
  assert.deepEqual([status, stderr], [0, ""]);
});

for (const [name, expected] of Object.entries({
  "steer.mjs": /result: Migrated orders.*user: Leave the users table alone.*user: Then write a summary/s,
  "fan-out.mjs": /completed.*Only the last quarter.*All three/s,
  "custom-model.mjs": /OLLEH/,
})) {
  test(`the example ${name} runs`, async () => {
    const { status, stdout, stderr } = await startNode([`examples/node/${name}`]).ended;
    assert.deepEqual([status, stderr], [0, ""]);
    assert.match(stdout, expected);
  });
}
