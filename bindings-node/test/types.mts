// Checked by tsc and never run.

import {
  type Event,
  MidrunError,
  ScriptedModel,
  Session,
  type SessionOptions,
  SessionStore,
  Supervisor,
  type Tool,
  tool,
} from "midrun";
import { z } from "zod";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function hasType<Expected>(): <Actual>(
  value: Actual,
  ...proof: Same<Actual, Expected> extends true ? [] : [never]
) => void;

const parameters = z.object({ table: z.string(), day: z.string().transform((text) => new Date(text)) });
const migrate = tool({
  name: "migrate",
  parameters,
  execute(args, { signal, toolCallId }) {
    hasType<{ table: string; day: Date }>()(args);
    hasType<AbortSignal>()(signal);
    hasType<string>()(toolCallId);
  },
});
const tools: Tool[] = [migrate];
const options: SessionOptions = { model: new ScriptedModel(["ok", { hang: true }]), tools };

await using session = new Session({
  model: { api: "openai-completions", baseUrl: "http://127.0.0.1:8080/v1", id: "local" },
  messages: [{ role: "user", content: "hello" }],
  tools: [
    migrate,
    { name: "inline", parameters: z.object({ count: z.number() }), execute: ({ count }) => hasType<number>()(count) },
    { name: "plain", parameters: { type: "object" }, execute: ({ anything }) => anything },
    { name: "annotated", parameters: { type: "object" }, execute: (args: { id: number }) => args.id },
    { name: "gated", parameters, needsApproval: ({ day }) => day.getTime() > 0, *execute() {} },
    { name: "asked", external: true },
    { name: "bare", execute: (_, { update }) => update("working") },
  ],
});
session.addTool({ name: "late", parameters, execute: ({ day }) => hasType<Date>()(day) });
// @ts-expect-error: the schema has no such field
tool({ name: "wrong", parameters, execute: ({ tabel }) => tabel });
// @ts-expect-error: a misspelled option
new Session({ ...options, systemPromt: "" });

const typed = await session.prompt("go", { output: z.array(z.number()), signal: AbortSignal.timeout(5) });
hasType<number[] | undefined>()(typed.output);
if (typed.stopReason === "stop") hasType<number[]>()(typed.output);
if (typed.stopReason === "waiting")
  await session.resolveCall(typed.pendingCalls[0]?.toolCallId ?? "", { approve: true });
// @ts-expect-error: an answer says what it is
await session.resolveCall("id", true);
hasType<unknown>()((await session.prompt("go", { output: { type: "number" } })).output);
hasType<unknown>()((await session.prompt("go")).output);

session.subscribe((event) => {
  hasType<Event>()(event);
  if (event.type === "queue_update") hasType<string[]>()(event.steeringIds);
  if (event.type === "message_end" && event.message.role === "assistant") hasType<number>()(event.message.usage.input);
});
session.on("tool_call", async ({ toolName }) => {
  if (toolName === "migrate") return { block: true };
});
session.on("turn_end", ({ message, toolResults }) => {
  hasType<number>()(message.usage.input);
  hasType<string | undefined>()(toolResults[0]?.toolName);
});
session.on("before_request", ({ turn, tools }) => ({ tools: tools.slice(turn), model: new ScriptedModel([]) }));
session.on("context", ({ messages }) => ({ messages: messages.slice(-10) }));
// @ts-expect-error: a verdict is an object
session.on("tool_call", () => false);
session.setModel({ provider: "openai", id: "gpt-5", apiKey: async () => "key", headers: new Headers() });
const { text, ...attachments } = session.rewind("id");
session.fork({ messageId: "id", budget: { tokens: 5 } }).steer(text, { ...attachments, now: true });
// @ts-expect-error: no such operation
await session.request({ type: "stop_cal", toolCallId: "id" });
// @ts-expect-error: input handlers are synchronous
session.on("input", async () => ({ action: "handled" }));
// @ts-expect-error: no such queue
session.submit("go", "later");
session.setModel(async function* (request) {
  yield request.systemPrompt;
  yield { type: "usage", input: 1 };
});

await using supervisor = new Supervisor({
  agents: { dba: { tools: [migrate], setup: (child, record) => child.steer(record.id) } },
});
hasType<number>()((await supervisor.spawn("dba", "go", { maxTurns: 3 }).result()).usage.total);

await using store = new SessionStore("sessions", {
  session: async (_, { tenant }: { tenant: string }) => ({ systemPrompt: tenant, tools: [migrate] }),
  setup: (live, id) => live.on("tool_call", () => ({ defer: id === "" })),
});
const counted = await store
  .get("id", { metadata: { tenant: "a" } })
  .prompt("go", { output: z.number(), requestId: "r" });
if (counted.stopReason === "stop") hasType<number>()(counted.output);
hasType<string | undefined>()((await store.list({ limit: 1 }))[0]?.metadata.tenant);
// @ts-expect-error: the metadata has no such key
store.get("id", { metadata: { tennant: "a" } });

export class Chat extends Session {}
export const isBusy = (error: unknown) => error instanceof MidrunError && error.code === "busy";
