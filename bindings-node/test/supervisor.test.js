const assert = require("node:assert/strict");
const { getEventListeners } = require("node:events");
const { test } = require("node:test");
const { setImmediate: nextTurn } = require("node:timers/promises");
const { ScriptedModel, Session, Supervisor } = require("midrun");
const { z } = require("zod");
const { call, deferred, gate, nextEvent, results, scripted, textOf, userTexts } = require("./support.js");

const noop = { name: "noop", execute: () => "ok" };

/** A supervisor whose one type, `worker`, follows the script. */
function supervise(t, replies, { tools = [noop], ...options } = {}) {
  const model = new ScriptedModel(replies);
  const supervisor = new Supervisor({ agents: { worker: { model, tools } }, ...options });
  t.after(() => supervisor.close());
  return { model, supervisor };
}

const delegate = (type, background) =>
  call("Agent", { subagent_type: type, prompt: "task", run_in_background: background });
const notices = (messages) => messages.filter((message) => message.role === "custom").map(textOf);
const ended = (supervisor) => nextEvent(supervisor, ({ record }) => record.status === "completed");
const limits = { maxTurns: 3, graceTurns: 2 };

test("a child that finishes in its grace turns is steered", async (t) => {
  const { supervisor } = supervise(t, [...Array(3).fill(call("noop")), "done"]);
  const record = await supervisor.spawn("worker", "task", limits).result();
  assert.deepEqual([record.status, record.turns, record.toolUses, record.result], ["steered", 4, 3, "done"]);
});

test("a child at the hard limit is aborted, whatever is queued, after one wrap-up", async (t) => {
  const setup = (session) =>
    session.on("tool_call", ({ toolCallId }) => {
      if (toolCallId !== "call_5") return;
      session.steer("one more");
      session.followUp("and another");
    });
  const { supervisor, model } = supervise(t, Array(9).fill(call("noop")), { setup });
  const record = await supervisor.spawn("worker", "task", limits).result();
  assert.deepEqual([record.status, model.requests.length], ["aborted", 5]);
  assert.ok(record.undelivered.includes("one more"));
  assert.equal(userTexts(model.requests[4]).length, 2, "the task and one wrap-up");
});

test("steers sent straight after spawn, or while queued, arrive in order", async (t) => {
  // A setup needs this thread, so the first child cannot end before the steers are sent.
  const options = { maxConcurrent: 1, session: { steeringMode: "all" }, setup() {} };
  const { supervisor, model } = supervise(t, Array(6).fill("ok"), options);
  const agents = ["first", "second"].map((task) => supervisor.spawn("worker", task));
  assert.equal(agents[1].record.status, "queued");
  for (const agent of agents) for (const text of ["a", "b"]) agent.steer(text);
  for (const agent of agents) await agent.result();
  for (const task of ["first", "second"]) {
    assert.deepEqual(
      model.requests.map(userTexts).findLast(([text]) => text === task),
      [task, "a", "b"],
    );
  }
  assert.throws(() => agents[0].steer("late"), { code: "agent_ended" });
});

test("a cancelled wait leaves the child running and unread", async (t) => {
  const { tool, started, release } = gate();
  const { supervisor } = supervise(t, [call("wait"), "done"], { tools: [tool] });
  const { session } = scripted(t, [delegate("worker", true), "waiting", "woken"], { supervisor });
  await Promise.all([session.prompt("go"), started]);
  const agent = supervisor.agent(supervisor.records[0].id);
  const controller = new AbortController();
  const waiting = agent.result({ signal: controller.signal });
  controller.abort();
  await assert.rejects(waiting, { code: "aborted" });
  assert.deepEqual([agent.record.status, agent.record.activeTools], ["running", ["wait"]]);
  release();
  await nextEvent(session, "agent_settled");
  assert.equal(notices(session.messages).length, 1);
});

test("aborting a parent stops its foreground child and not its background one", async (t) => {
  const { supervisor } = supervise(t, [{ hang: true }, { hang: true }]);
  const { session } = scripted(t, [delegate("worker", true), delegate("worker", false)], { supervisor });
  await Promise.all([nextEvent(supervisor, () => supervisor.records.length === 2), session.submit("go")]);
  await session.abort();
  assert.deepEqual(
    supervisor.records.map((record) => record.status),
    ["running", "stopped"],
  );
});

test("a starting child and a queued one can be stopped, and each ends once", async (t) => {
  const starting = deferred();
  const setup = () => new Promise(starting.resolve);
  const { supervisor, model } = supervise(t, [], { maxConcurrent: 1, setup });
  const stops = [];
  supervisor.subscribe(({ type, record }) => type === "status" && record.status === "stopped" && stops.push(record.id));
  const agents = [supervisor.spawn("worker", "task"), supervisor.spawn("worker", "task")].reverse();
  await starting.promise;
  for (const agent of [...agents, ...agents]) agent.abort();
  for (const agent of agents) assert.equal((await agent.result()).status, "stopped");
  await supervisor.close();
  assert.deepEqual([stops, model.requests], [agents.map((agent) => agent.id), []]);
});

test("a signal stops its own invocation, and is let go of at the end", async (t) => {
  const { supervisor } = supervise(t, ["ok", { hang: true }]);
  const [first, second] = [new AbortController(), new AbortController()];
  const completed = ended(supervisor);
  const agent = supervisor.spawn("worker", "task", { signal: first.signal });
  await completed;
  await nextTurn();
  assert.deepEqual(getEventListeners(first.signal, "abort"), []);
  agent.resume("more", { signal: second.signal });
  first.abort();
  assert.equal(agent.record.status, "running");
  second.abort();
  assert.equal((await agent.result()).status, "stopped");
  assert.deepEqual(getEventListeners(second.signal, "abort"), []);
});

test("the status follows the last reply", async (t) => {
  for (const [replies, status, result] of [
    [[{ text: "partial", error: "bad key", status: 401 }], "error", "partial"],
    [[{ stopReason: "length" }], "error", ""],
    [[{ text: "cut", stopReason: "length" }], "completed", "cut"],
    [[call("unknown"), "recovered"], "completed", "recovered"],
    [[{ error: "overloaded", status: 503 }, "retried"], "completed", "retried"],
  ]) {
    const { supervisor } = supervise(t, replies, { session: { retry: { baseDelayMs: 1 } } });
    const record = await supervisor.spawn("worker", "task").result();
    assert.deepEqual([record.status, record.result], [status, result]);
  }
});

test("a resume that fails never gives the earlier answer", async (t) => {
  const agent = supervise(t, ["first", { error: "bad key", status: 401 }]).supervisor.spawn("worker", "task");
  assert.equal((await agent.result()).result, "first");
  agent.resume("more");
  const record = await agent.result();
  assert.deepEqual([record.status, record.result], ["error", ""]);
});

test("a setup that throws fails its child", async (t) => {
  const { supervisor } = supervise(t, [], { setup: async (_, record) => assert.fail(`no ${record.type}`) });
  const record = await supervisor.spawn("worker", "task").result();
  assert.equal(record.status, "error");
  assert.match(record.error, /no worker/);
});

test("a model delegates, steers and collects, and is not woken for what it has read", async (t) => {
  const { tool, release } = gate();
  const { supervisor, model } = supervise(t, [call("wait"), "the answer"], { tools: [tool] });
  const { session } = scripted(t, [], { supervisor });
  session.setModel(function* (request) {
    const agent_id = supervisor.records[0]?.id;
    const steps = [
      delegate("worker", true),
      call("steer_subagent", { agent_id, message: "hurry" }),
      call("get_subagent_result", { agent_id, wait: true }),
    ];
    const done = results(request).length;
    if (done === 2) release();
    yield steps[done] ? { type: "toolCall", ...steps[done].toolCalls[0] } : "collected";
  });
  const outcome = await session.prompt("go");
  assert.match(textOf(results(outcome)[2]), /the answer/);
  assert.deepEqual(userTexts(model.requests[1]), ["task", "hurry"]);
  assert.deepEqual([notices(session.messages), session.state.isStreaming], [[], false]);
});

test("a grandchild's end goes to its own parent", async (t) => {
  const lead = new ScriptedModel([delegate("helper", true), call("wait"), "led", "noted"]);
  const { tool, release } = gate();
  const helper = { model: new ScriptedModel(["helped"]) };
  const supervisor = new Supervisor({
    agents: { lead: { model: lead, tools: [tool], delegates: ["helper"] }, helper },
  });
  t.after(() => supervisor.close());
  ended(supervisor).then(release);
  const { session } = scripted(t, [delegate("lead", false), "done"], { supervisor });
  await session.prompt("go");
  assert.match(userTexts(lead.requests.at(-1)).at(-1), /\(helper\) has ended: completed/);
  assert.deepEqual(notices(session.messages), []);
});

test("children with hung shutdown handlers close side by side", async (t) => {
  const seen = [];
  const setup = (session) =>
    session.on("session_shutdown", (_, { signal }) => {
      seen.push(session.messages.length);
      signal.addEventListener("abort", () => seen.push("left behind"));
      return new Promise(() => {});
    });
  const { supervisor } = supervise(t, Array(10).fill("ok"), { setup });
  const agents = Array.from({ length: 10 }, () => supervisor.spawn("worker", "task"));
  for (const agent of agents) await agent.result();
  const { unfinished } = await supervisor.close();
  assert.deepEqual(new Set(unfinished), new Set(agents.map((agent) => agent.id)));
  assert.deepEqual(seen, [...Array(10).fill(2), ...Array(10).fill("left behind")]);
});

test("a child's waiting calls are resolved on its parent or on the agent, or refused by a steer", async (t) => {
  const drop = { name: "drop", needsApproval: true, execute: () => "dropped" };
  const { model, supervisor } = supervise(t, [...Array(3).fill(call("drop")), "done"], { tools: [drop] });
  const parent = new Session({ model: new ScriptedModel([delegate("worker", false), "all done"]), supervisor });
  t.after(() => parent.close());
  const [first] = (await parent.prompt("go")).pendingCalls;
  const agent = supervisor.agent(first.agentId);
  const [second] = (await parent.resolveCall(first.toolCallId, { approve: true })).pendingCalls;
  await assert.rejects(agent.resolveCall(first.toolCallId, { approve: true }), { code: "not_waiting" });
  const record = await agent.resolveCall(second.toolCallId, { approve: false, reason: "no" });
  assert.deepEqual([record.status, agent.pendingCalls.length], ["waiting", 1]);
  agent.steer("leave it", { now: true });
  await parent.settled();
  assert.equal(textOf(parent.messages.at(-1)), "all done");
  const told = model.requests.at(-1).messages.filter(({ role }) => role === "toolResult");
  assert.match(told.map(textOf).join("|"), /^dropped\|.*denied.*: no\|.*not run\.$/);
});

test("a result has the output that its spawn or its type asked for", async (t) => {
  const model = new ScriptedModel(["3", "4"].map((rows) => call("final_result", { rows })));
  const output = z.object({ rows: z.string().transform(Number) });
  const supervisor = new Supervisor({ agents: { worker: { model, output } } });
  t.after(() => supervisor.close());
  assert.deepEqual((await supervisor.spawn("worker", "count").result()).output, { rows: 3 });
  const asText = supervisor.spawn("worker", "count", { output: { type: "object", required: ["rows"] } });
  assert.deepEqual((await asText.result()).output, { rows: "4" });
});
