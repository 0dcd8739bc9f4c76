// A parent hands three regions to child agents. A table follows them live, and one is steered.
//
//   node examples/node/fan-out.mjs        MIDRUN_MODEL=provider/id picks a real model

import { setTimeout as sleep } from "node:timers/promises";
import { ScriptedModel, Session, Supervisor } from "midrun";

const regions = ["north", "south", "west"];
const real = process.env.MIDRUN_MODEL;
console.log(`Model: ${real ? "the one in MIDRUN_MODEL" : "scripted (set MIDRUN_MODEL for a real one)"}\n`);

const sales = {
  name: "sales",
  description: "Look up the sales of one region",
  parameters: { type: "object", properties: { region: { type: "string" } }, required: ["region"] },
  execute: ({ region }, { signal }) => sleep(300, `${region.length * 100} units`, { signal }),
};

/** Stands in for the children's model: it looks its region up, then repeats the last thing that it was told. */
function* scriptedAnalyst({ messages }) {
  const texts = messages.map((message) => message.content[0].text);
  if (messages.some((message) => message.role === "toolResult")) yield `${texts[0]}: ${texts.at(-1)}`;
  else yield { type: "toolCall", name: "sales", arguments: { region: texts[0] } };
}

const supervisor = new Supervisor({
  model: real || scriptedAnalyst,
  agents: { analyst: { description: "Reports on one region's sales", tools: [sales], maxTurns: 5 } },
});

function drawTable() {
  console.clear();
  console.table(supervisor.records, ["id", "status", "turns", "activeTools", "result"]);
}
if (process.stdout.isTTY) supervisor.subscribe(drawTable);

const unsubscribe = supervisor.subscribe(({ type, record }) => {
  if (type !== "tool_start") return;
  unsubscribe();
  supervisor.agent(record.id).steer("Only the last quarter");
});

const toolCalls = regions.map((prompt) => ({ name: "Agent", arguments: { subagent_type: "analyst", prompt } }));
const parent = new Session({
  model: real || new ScriptedModel([{ toolCalls }, "All three have reported."]),
  supervisor,
});
const { text } = await parent.prompt(`Have one analyst each report on ${regions.join(", ")}, all at once`);
drawTable();
console.log(text);
await parent.close();
await supervisor.close();
