// Any function that yields deltas can be the model. This one needs no provider: it says your words backwards.
//
//   node examples/node/custom-model.mjs

import { setTimeout as sleep } from "node:timers/promises";
import { Session, textDelta } from "midrun";

async function* backwards(request, { signal }) {
  const letters = [...request.messages.at(-1).content[0].text.toUpperCase()].reverse();
  for (const letter of letters) yield await sleep(20, letter, { signal });
  yield { type: "usage", input: letters.length, output: letters.length };
}

const session = new Session({ model: { stream: backwards, id: "backwards", contextWindow: 8000 } });
console.log(`Model: the function ${session.state.model.id}`);
session.subscribe((event) => process.stdout.write(textDelta(event)));
const { usage } = await session.prompt("hello");
console.log(`\n${usage.totalTokens} tokens`);
await session.close();
