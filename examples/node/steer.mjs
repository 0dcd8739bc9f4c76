// Steers an agent while its tool runs, queues a follow-up, and shows where each message landed.
//
//   node examples/node/steer.mjs        MIDRUN_MODEL=provider/id picks a real model

import { setTimeout as sleep } from "node:timers/promises";
import { ScriptedModel, Session } from "midrun";

const model =
  process.env.MIDRUN_MODEL ||
  new ScriptedModel([
    { toolCalls: [{ name: "migrate", arguments: { table: "orders" } }] },
    "Orders is done, and I will not touch users.",
    "Summary: one table migrated, one left alone.",
  ]);
console.log(
  `Model: ${process.env.MIDRUN_MODEL ? "the one in MIDRUN_MODEL" : "scripted (set MIDRUN_MODEL for a real one)"}\n`,
);

const migrate = {
  name: "migrate",
  description: "Migrate one table",
  parameters: { type: "object", properties: { table: { type: "string" } }, required: ["table"] },
  async execute({ table }, { signal }) {
    await sleep(300, null, { signal });
    return `Migrated ${table}`;
  },
};

const session = new Session({ model, tools: [migrate] });

session.subscribe((event) => {
  if (event.type !== "message_end") return;
  const { role, content } = event.message;
  const shown = content.map((block) => (block.type === "toolCall" ? `(calls ${block.name})` : (block.text ?? "")));
  console.log(`${role === "toolResult" ? "result" : role}: ${shown.join(" ")}`);
});

const unsubscribe = session.subscribe((event) => {
  if (event.type !== "tool_execution_start") return;
  unsubscribe();
  console.log("  ... a steer and a follow-up are sent while the tool runs");
  session.steer("Leave the users table alone");
  session.followUp("Then write a summary");
});

await session.prompt("Migrate the orders table, then the users table");
await session.close();
