const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const { bin } = require("midrun/package.json");
const { startNode, tempDir } = require("./support.js");

/** Starts the bin, and resolves in the middle of a reply that never ends. */
async function streaming(t, { text = "last", preload = "" } = {}) {
  const [config, module] = ["config.json", "preload.js"].map((name) => path.join(tempDir(t), name));
  fs.writeFileSync(config, JSON.stringify({ model: { replies: [{ text, hang: true }] } }));
  fs.writeFileSync(module, preload);
  const started = startNode(["--require", module, bin["midrun-rpc"], "--mode", "rpc", "--config", config]);
  const { stdin, stdout } = started.child;
  let tail = "";
  const printed = (expected) =>
    new Promise((resolve) => {
      stdout.on("data", (chunk) => {
        tail = tail.slice(-100) + chunk;
        if (tail.includes(expected)) resolve();
      });
    });
  // Two commands, so that the server also reads from an empty pipe.
  stdin.write('{"type": "get_state"}\n');
  await Promise.race([printed('"get_state"'), started.ended]);
  stdin.write('{"type": "prompt", "message": "go"}\n');
  await Promise.race([printed('"delta":"last"'), started.ended]);
  return started;
}

async function assertClosedInOrder(ended) {
  const { status, stdout, stderr } = await ended;
  const records = stdout.trim().split("\n").map(JSON.parse);
  assert.deepEqual(
    [status, stderr, records.at(-1)],
    [0, "", { type: "agent_settled", aborted: true, pendingCalls: [] }],
  );
  return records;
}

test("the end of the input closes the session in order", async (t) => {
  const { child, ended } = await streaming(t);
  child.stdin.end();
  await assertClosedInOrder(ended);
});

for (const signal of ["SIGTERM", "SIGINT"]) {
  test(`${signal} closes the session in order`, { skip: process.platform === "win32" }, async (t) => {
    const { child, ended } = await streaming(t);
    child.kill(signal);
    await assertClosedInOrder(ended);
  });
}

test("nothing is lost when a preloaded module has made the pipes non-blocking", async (t) => {
  const text = `${"word ".repeat(20_000)}last`;
  const { child, ended } = await streaming(t, { text, preload: "process.stdin; process.stdout;" });
  child.stdin.end();
  const records = await assertClosedInOrder(ended);
  assert.ok(records.map((record) => record.assistantMessageEvent?.delta ?? "").join("") === text);
});

test("a bad flag is explained, and fails", async () => {
  const { status, stderr } = await startNode([bin["midrun-rpc"], "--bogus"]).ended;
  assert.equal(status, 2);
  assert.match(stderr, /--bogus/);
});
