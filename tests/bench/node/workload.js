// What every Node library is given: 20 typed tools, and histories.
const { setTimeout } = require("node:timers/promises");

const SLOW_MS = 500;
const LINE = 'Order 1042 for "Müller & Söhne" shipped on Monday, and the invoice is still open.\n';
const LARGE = LINE.repeat(100).slice(0, 8192);
const seen = { deltas: 0, calls: 0 };
/** What the slow tool calls as it starts. */
const onSlowStart = [];

/** The one tool of a first small program. */
const plainTool = {
  name: "lookup_0",
  description: "Looks up a record.",
  parameters: { type: "object", properties: { name: { type: "string" } }, required: ["name"] },
  async execute() {
    seen.calls += 1;
    return "ok";
  },
};

function makeTool(number) {
  const { z } = require("zod");
  const filter = z.object({
    tags: z.array(z.string()),
    status: z.enum(["open", "closed", "any"]).default("any"),
    since: z.string().nullish(),
  });
  return {
    name: `lookup_${number}`,
    description: `Looks up the records of table ${number} that match a name and a filter, newest first.`,
    parameters: z.object({ name: z.string(), filter, limit: z.int().default(10), exact: z.boolean().default(false) }),
    async execute({ name, limit }) {
      if (limit === 5) seen.calls += 1;
      if (name === "slow") {
        onSlowStart.pop()();
        await setTimeout(SLOW_MS);
      }
      return name === "large" ? LARGE : "ok";
    },
  };
}

function onDelta(text) {
  if (text === "tok ") seen.deltas += 1;
}

function history(messages, size) {
  const content = (at) => `${at}: ${LINE.repeat(size / LINE.length)}`;
  return Array.from({ length: messages }, (_, at) => ({ role: at % 2 ? "assistant" : "user", content: content(at) }));
}

const typedTools = () => Array.from({ length: 20 }, (_, number) => makeTool(number));

module.exports = { history, LARGE, onDelta, onSlowStart, plainTool, seen, typedTools };
