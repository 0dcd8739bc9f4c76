// The conformance subject for the Node package.

const fs = require("node:fs");
const path = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { MidrunError, Session } = require("midrun");

const { dir, moreTools, ...options } = JSON.parse(fs.readFileSync(process.argv[2], "utf8"));
const session = new Session(options);

const tool = {
  name: "work",
  description: "Does a piece of work.",
  parameters: { type: "object", properties: { name: { type: "string" } }, required: ["name"] },
  execute: ({ name }, context) => (name === "noop" ? "ok" : work(name, context.signal)),
};
session.addTool(tool);
for (const settings of moreTools ?? []) {
  session.addTool({ ...tool, ...settings, execute: settings.external ? undefined : tool.execute });
}
if (moreTools) session.on("tool_result", ({ content }) => (content[0]?.text === "secret" ? "hidden" : undefined));
session.registerCommand("mark", (text) => fs.appendFileSync(path.join(dir, "marks"), `${text}\n`));
session.registerCommand("nudge", (text) => session.steer(text));
session.on("input", ({ text }) => {
  if (text.startsWith("shout ")) return { action: "transform", text: text.slice("shout ".length).toUpperCase() };
  if (text.startsWith("swallow")) return { action: "handled" };
});
session.on("tool_call", ({ input: { name } }) => ({
  block: name === "forbidden",
  reason: "not allowed",
  defer: name === "deferred",
}));
session.on("turn_end", addAfter("unsure", "decide"));
session.on("agent_before_settle", addAfter("draft", "revise"));
session.subscribe(write);

async function work(name, signal) {
  fs.appendFileSync(path.join(dir, "started", name), ".");
  const gate = path.join(dir, "release", name);
  while (!fs.existsSync(gate)) await sleep(2, null, name.startsWith("stubborn") ? {} : { signal });
  const text = fs.readFileSync(gate, "utf8");
  if (text.startsWith("error:")) throw new Error(text);
  return text;
}

function addAfter(reply, entry) {
  return ({ message, entries }) => {
    const text = message.content.map((block) => block.text ?? "").join("");
    if (text === reply) return { entries: [...entries, entry], continue: true };
  };
}

const commands = {
  prompt: ({ message, images, messageId, streamingBehavior }) => ({
    disposition: session.submit(message, { images, messageId, streamingBehavior }),
  }),
  run: ({ input: { message, documents }, output }) => session.prompt(message, { documents, output: output?.schema }),
  rewind: ({ messageId }) => session.rewind(messageId),
  get_messages: () => ({ messages: session.messages }),
  steer: ({ message, images, messageId, now }) => ({ disposition: session.steer(message, { images, messageId, now }) }),
  follow_up: ({ message, images, messageId }) => ({ disposition: session.followUp(message, { images, messageId }) }),
  abort: ({ queued }) => session.abort({ queued }),
  interrupt: () => session.interrupt(),
  clear_queue: () => session.clearQueue(),
  // A refusal is there at once and wins the race. The kit does not wait for the outcome.
  continue: () => Promise.race([session.resume(), undefined]),
  edit_queued: ({ messageId, message }) => session.editQueued(messageId, message),
  move_queued: ({ messageId, queue, index }) => session.moveQueued(messageId, queue, index),
  withdraw_queued: ({ messageId }) => ({ text: session.withdrawQueued(messageId) }),
  set_steering_mode: ({ mode }) => session.setSteeringMode(mode),
  set_follow_up_mode: ({ mode }) => session.setFollowUpMode(mode),
  compact: ({ customInstructions }) => session.compact(customInstructions),
  resolve_call: ({ toolCallId, answer }) => session.resolveCall(toolCallId, answer),
  stop_call: ({ toolCallId }) => session.stopCall(toolCallId),
  get_pending_calls: () => ({ pendingCalls: session.pendingCalls }),
  get_state: () => session.state,
  get_last_assistant_text: () => ({ text: session.lastAssistantText }),
};

let unwritten = "";

/** One write for a batch of events. */
function write(record) {
  if (!unwritten) queueMicrotask(flush);
  unwritten += `${JSON.stringify(record)}\n`;
}

function flush() {
  process.stdout.write(unwritten);
  unwritten = "";
}

async function answer(line) {
  const response = { type: "response", command: "parse" };
  try {
    const command = JSON.parse(line);
    if (typeof command?.type !== "string") throw new MidrunError("invalid_input", "a command needs a type");
    Object.assign(response, { id: command.id, command: command.type });
    if (!Object.hasOwn(commands, command.type)) throw new MidrunError("unknown_command", `no command ${command.type}`);
    const data = commands[command.type](command);
    write({ ...response, success: true, data: data instanceof Promise ? await data : data });
  } catch (error) {
    write({ ...response, success: false, error: error.message, code: error.code });
  }
}

// Not readline, which would also split at the U+2028 that JSON allows inside a string.
let partial = "";
process.stdin.setEncoding("utf8");
process.stdin.on("data", (chunk) => {
  const lines = chunk.split("\n");
  lines[0] = partial + lines[0];
  partial = lines.pop();
  for (const line of lines) if (line.trim()) answer(line);
});
process.stdin.on("end", () => {
  if (partial.trim()) answer(partial);
  session.close();
});
