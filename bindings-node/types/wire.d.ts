// Generated from schema/midrun.schema.json by `npm run generate`. Do not edit.

/** What an abort does with the queued messages. */
export type AbortMode = "continue" | "keep";

/** What has changed in an agent's record. */
export type AgentChange = "status" | "turn" | "tool_start" | "tool_end" | "usage" | "compaction" | "evicted";

/** A child agent as it stood at one moment. */
export type AgentRecord = {
  /** Random, so that it never names another agent, in any process. */
  id: string;
  /** The name of its agent type. */
  type: string;
  /** Where the latest invocation stands. */
  status: AgentStatus;
  /** The last answer of the latest invocation, or as much of it as there was. */
  result: string;
  /** The answers that it gave before `result`, when a steer or a notice made it go on. */
  earlierAnswers: string[];
  /** Whether one of these answers was cut at the model's output limit. */
  truncated: boolean;
  /** The validated value, if its spawn or its type asked for one. */
  output: unknown;
  /** Why its status is `error`. */
  error: string | null;
  /** Of the latest invocation, retried failures aside. */
  turns: number;
  /** Over its whole life. */
  toolUses: number;
  /** The names of the tools that are running now. */
  activeTools: string[];
  /** Its calls that wait for an answer, and those of its descendants. */
  pendingCalls: PendingCall[];
  /** Over its whole life. */
  compactions: number;
  /** Steers of the latest invocation that were accepted and never reached the conversation. */
  undelivered: string[];
  /** Its task, if it ended before that had entered the conversation. A resume begins with it. */
  keptTask: string | null;
  /** Over its whole life. */
  usage: AgentUsage;
};

/** Where an agent is in its life. */
export type AgentStatus = "queued" | "running" | "waiting" | "completed" | "steered" | "aborted" | "stopped" | "error";

/** A kind of agent that can be spawned. */
export type AgentType = {
  /** Tells a parent's model what this type is for. */
  description?: string | undefined;
  /** By default, that of the supervisor's `session`. */
  systemPrompt?: string | null | undefined;
  /** By default, the supervisor's. */
  model?: ModelSpec | null | undefined;
  /** Each agent of this type has its own connections to them. */
  mcpServers?: Record<string, McpServer> | undefined;
  /** The turn after which it is told to wrap up, or 0 for no limit. By default, the supervisor's. */
  maxTurns?: number | null | undefined;
  /** How many more turns it gets before it is stopped. By default, the supervisor's. */
  graceTurns?: number | null | undefined;
  /** The types that this one may spawn in turn. With none, it is not offered the `Agent` tool. */
  delegates?: string[] | undefined;
};

/** The sum over every request of the agent's life. */
export type AgentUsage = {
  /** Tokens of prompts, apart from the cached ones. */
  input: number;
  /** Tokens of replies, thinking included. */
  output: number;
  /** Tokens of prompts that were read from the provider's cache. */
  cacheRead: number;
  /** Tokens of prompts that were written to the provider's cache. */
  cacheWrite: number;
  /** input + output + cacheWrite. Cache reads would count the same prefix again in each turn. */
  total: number;
  /** US dollars. Zero unless the model has prices. */
  cost: number;
};

/** The wire format that a server speaks. */
export type Api = "openai-completions" | "anthropic-messages" | "openai-responses" | "google-generative-ai";

/** One block of a reply. */
export type AssistantContent = {
  type: "text";
  /** One block's worth. A reply may have several. */
  text: string;
} | {
  type: "thinking";
  /** As much of it as the provider shows, which may be a summary or nothing. */
  thinking: string;
  /** Opaque data that the provider wants back with the block. */
  thinkingSignature?: string | null | undefined;
  /** The provider encrypted the block, and the signature holds it. */
  redacted?: boolean | undefined;
} | ToolCall & {
  type: "toolCall";
};

/** A model's reply. */
export type AssistantMessage = {
  /** Every message of a transcript has one. History that a program writes may leave it out. */
  id?: string | null | undefined;
  /** Its thinking, text and calls, in the order that they came. A plain string is read as one block of text. */
  content: AssistantContent[];
  /** The wire format that it came in, such as `anthropic-messages`. */
  api: string;
  /** The preset, or the label of the endpoint. */
  provider: string;
  /** The id of the model that was asked. */
  model: string;
  /** The provider's own id for it, if it gave one. */
  responseId?: string | null | undefined;
  /** Identifies the prompt that the thinking signatures are bound to. */
  signatureScope?: string | null | undefined;
  /** Opaque data that the provider wants back with each text block, in their order. An empty one stands for none. */
  textSignatures?: string[] | undefined;
  /** Of this one request. */
  usage: Usage;
  /** A reply that failed or was aborted runs no calls, and stays out of later requests. */
  stopReason: StopReason;
  /** Why the request failed. Absent for a reply that is whole. */
  errorMessage?: string | null | undefined;
  /** A steer that could not wait cut this reply short. The model is shown its text, ahead of that steer. */
  cutBySteer?: boolean | undefined;
  /** When it began, in Unix milliseconds. */
  timestamp: number;
};

/** One step of a reply that is streaming. */
export type AssistantMessageEvent = {
  type: "text_start";
  /** The block's place in the reply's `content`. */
  contentIndex: number;
} | {
  type: "text_delta";
  /** The block's place in the reply's `content`. */
  contentIndex: number;
  /** Only the new text. */
  delta: string;
} | {
  type: "text_end";
  /** The block's place in the reply's `content`. */
  contentIndex: number;
  /** All of its text. */
  content: string;
} | {
  type: "thinking_start";
  /** The block's place in the reply's `content`. */
  contentIndex: number;
} | {
  type: "thinking_delta";
  /** The block's place in the reply's `content`. */
  contentIndex: number;
  /** Only the new text. */
  delta: string;
} | {
  type: "thinking_end";
  /** The block's place in the reply's `content`. */
  contentIndex: number;
  /** All of its text. */
  content: string;
} | {
  type: "toolcall_start";
  /** The block's place in the reply's `content`. */
  contentIndex: number;
  /** The `toolCallId` of later events. */
  id: string;
  /** The tool that it calls. */
  toolName: string;
} | {
  type: "toolcall_delta";
  /** The block's place in the reply's `content`. */
  contentIndex: number;
  /** A piece of JSON text, which need not parse by itself. */
  delta: string;
} | {
  type: "toolcall_end";
  /** The block's place in the reply's `content`. */
  contentIndex: number;
  /** The `toolCall` block, with its arguments parsed. */
  toolCall: AssistantContent;
};

/** Each field that is given applies to this request alone. */
export type BeforeRequestAnswer = {
  /** Replaces the whole of it. */
  systemPrompt?: string | null | undefined;
  /** Some of the event's tools. The others cannot be called in this turn. */
  tools?: string[] | null | undefined;
  /** Whether the model may, must or must not call a tool. */
  toolChoice?: ToolChoice | null | undefined;
  /** `provider/id`, or the JSON of an endpoint. */
  model?: ModelSpec | null | undefined;
  /** In place of the session's. */
  thinkingLevel?: ThinkingLevel | null | undefined;
};

/** What a `before_request` handler is told. It includes what earlier handlers have changed. */
export type BeforeRequestEvent = {
  /** 1 for the first request of a prompt. */
  turn: number;
  /** Empty when there is none. */
  systemPrompt: string;
  /** The names of the tools. */
  tools: string[];
  /** The model that is about to be asked. */
  model: ModelInfo;
  /** Of the whole session so far. */
  usage: TotalUsage;
};

/** A field that is given replaces what earlier handlers asked for. */
export type BoundaryAnswer = {
  /** Added to the transcript. To keep those of earlier handlers, begin with the event's `entries`. */
  entries?: BoundaryEntry[] | null | undefined;
  /** Asks for one more request. */
  continue?: boolean | null | undefined;
};

/** What a handler adds to the conversation at a boundary. */
export type BoundaryEntry = string | Message;

/** What `turn_end` and `agent_before_settle` handlers are given. */
export type BoundaryEvent = {
  /** The last reply. */
  message: Message;
  /** The results of its calls. Empty for `agent_before_settle`. */
  toolResults: Message[];
  /** What earlier handlers have asked for. */
  entries: BoundaryEntry[];
  /** Whether an earlier handler has asked for one more request. */
  continue: boolean;
};

/** What happened on a branch that Pi left. */
export type BranchSummaryMessage = {
  /** Every message of a transcript has one. */
  id?: string | null | undefined;
  /** What the model reads of that branch. */
  summary: string;
  /** The entry of the session file from which the branch was left. */
  fromId: string | null;
  /** Unix milliseconds. */
  timestamp: number;
};

/** The most that a session may spend over its life, its children included. */
export type Budget = {
  /** Counted as `totalTokens`. */
  tokens?: number | null | undefined;
  /** US dollars. It needs a model whose prices are known. */
  costUsd?: number | null | undefined;
};

/** `approve`, with `input` or `reason`, for an approval; `result` or `error` for an external call. */
export type CallAnswer = {
  approve?: boolean | undefined;
  input?: Record<string, unknown> | null | undefined;
  reason?: string | null | undefined;
  result?: unknown;
  error?: string | undefined;
};

/** The messages that were handed back. */
export type Cleared = {
  /** The texts of the steers, in their order. */
  steering: string[];
  /** The texts of the follow-ups, in their order. */
  followUp: string[];
  /** The image blocks of those messages, in the same order. Absent when there were none. */
  images?: Content[] | undefined;
  /** Their document blocks, likewise. */
  documents?: Content[] | undefined;
};

/** How a session's closing went. */
export type Closed = {
  /** How many `session_shutdown` handlers were still running when their time was up. */
  unfinishedHandlers: number;
};

/** Pi's protocol calls an operation a command. */
export type Command = Operation;

/** Something that `/name` runs or expands to. */
export type CommandInfo = {
  /** Without the slash. A skill's starts with `skill:`. */
  name: string;
  /** For a menu. Absent for a command that was registered without one. */
  description?: string | null | undefined;
  /** Whether it is a command, a template or a skill. */
  source: CommandSource;
  /** Its file, if it has one. */
  sourceInfo: SourceInfo;
};

/** What stands behind a slash word. */
export type CommandSource = "extension" | "prompt" | "skill";

/** When the older part of a conversation is replaced by a summary. */
export type CompactionOptions = {
  /** Whether it runs by itself, at the threshold and after an overflow. */
  enabled?: boolean | undefined;
  /** The threshold is the context window less this. The default is 16384, or a quarter of the window if that is less. */
  reserveTokens?: number | null | undefined;
  /** The default is 20000, or a quarter of the window if that is less. */
  keepRecentTokens?: number | null | undefined;
};

/** What set a compaction off. */
export type CompactionReason = "manual" | "threshold" | "overflow";

/** What a compaction made. */
export type CompactionResult = {
  /** The text that now stands for the older messages. */
  summary: string;
  /** The session file's entry for the first message that stays, or for the summary if none does. */
  firstKeptEntryId: string;
  /** The size of the context before it. */
  tokensBefore: number;
  /** The size of the summary and the messages that stay. */
  estimatedTokensAfter: number;
  /** What the requests for the summary used. */
  usage: Usage;
};

/** Stands for the messages that a compaction removed. */
export type CompactionSummaryMessage = {
  /** Every message of a transcript has one. */
  id?: string | null | undefined;
  /** What the model reads in place of those messages. */
  summary: string;
  /** The size of the context before the compaction. */
  tokensBefore: number;
  /** What the conversation had used apart from the messages that follow this one. */
  usage?: Usage | null | undefined;
  /** Unix milliseconds. */
  timestamp: number;
};

/** One block of a user's message or of a tool's result. */
export type Content = {
  type: "text";
  /** It may hold any character, NUL included. */
  text: string;
} | Image & {
  type: "image";
} | Document & {
  type: "document";
};

/** What the model sees this time. The transcript stays as it is. */
export type ContextAnswer = {
  /** Without it, they stay as they are. Calls and results that it leaves unpaired are repaired. */
  messages?: Message[] | null | undefined;
};

/** What a `context` handler is told. */
export type ContextEvent = {
  /** What the model would see. */
  messages: Message[];
};

/** How much of the model's context window the conversation fills. */
export type ContextUsage = {
  /** The provider's last count, plus an estimate for what came after it. */
  tokens: number;
  /** In tokens. */
  contextWindow: number;
  /** `tokens` as a percentage of the window. It can pass 100. */
  percent: number;
};

/** US dollars. */
export type Cost = {
  /** For the input that was neither read from the cache nor written to it. */
  input: number;
  /** For the output, reasoning included. */
  output: number;
  /** For the input that was read from the cache. */
  cacheRead: number;
  /** For the input that was written to the cache. */
  cacheWrite: number;
  /** For all of it. Where the provider reports its charge, this is that. */
  total: number;
};

/** A notice, or a handler's entry. The model reads it as a user message. */
export type CustomMessage = {
  /** Every message of a transcript has one. For a notice, it is the id that it had in its queue. */
  id?: string | null | undefined;
  /** `notice`, `handler`, `tool_result` for the result of a detached call, or a label of the program's. */
  customType: string;
  /** What the model reads. A plain string is read as one block of text. */
  content: Content[];
  /** Whether Pi shows it to the user. It is false in the messages that midrun makes. */
  display: boolean;
  /** For the program; the model never sees it. */
  details?: unknown;
  /** Unix milliseconds. */
  timestamp: number;
};

/** Where a queued message can be moved. */
export type Destination = "steering" | "followUp" | "now";

/** What became of a message when it was accepted. */
export type Disposition = "started" | "queued" | "handled";

/** A file for the model to read, such as a PDF. */
export type Document = {
  /** Base64, without a `data:` prefix. */
  data: string;
  /** Such as `application/pdf` or `text/csv`. */
  mimeType: string;
  /** The file's name, which the model is told. */
  name?: string | null | undefined;
};

/** A model behind an HTTP API. It needs `id`, and either a preset as `provider`, or `api` and `baseUrl`. */
export type Endpoint = {
  /** What the provider calls the model. */
  id: string;
  /** A preset, which fills in what is left out. Beside `api` and `baseUrl` it is only a label. */
  provider?: string | null | undefined;
  /** By default, the preset's. */
  api?: Api | null | undefined;
  /** The URL to which the API's own path is added. A query in it is kept. By default, the preset's. */
  baseUrl?: string | null | undefined;
  /** By default the preset's variable is read, but only for the preset's own URL. */
  apiKey?: string | null | undefined;
  /** Sent with each request, in place of midrun's own of the same name. */
  headers?: Record<string, string> | undefined;
  /** In tokens. If the catalogue has none either, compaction waits for the provider's overflow error. */
  contextWindow?: number | null | undefined;
  /** The most tokens of one reply, thinking included. */
  maxTokens?: number | null | undefined;
  /** The name under which Chat Completions gets `maxTokens`. */
  maxTokensField?: MaxTokensField | null | undefined;
  /** By default none is sent. It is also left out for a model that is known to refuse it. */
  temperature?: number | null | undefined;
  /** Merged into each request. A null removes the field. */
  extraBody?: Record<string, unknown> | undefined;
  /** The prices for `usage.cost` and budgets. By default, the catalogue's. */
  cost?: Prices | null | undefined;
  /** The default is `short`. */
  promptCache?: PromptCache | null | undefined;
  /** How Claude or Gemini is asked to think: by a level, or by a number of tokens. By default the model decides. */
  thinkingMode?: ThinkingMode | null | undefined;
  /** False for a model that reads only text: it gets a note in place of each image. */
  images?: boolean | null | undefined;
  /** False for a model that reads no PDFs: it gets a note in place of each. */
  documents?: boolean | null | undefined;
};

/** Stable, and the same in every language. docs/errors.md says what each means. */
export type ErrorCode = "invalid_options" | "unknown_provider" | "missing_key" | "invalid_input" | "unknown_command" | "limit_exceeded" | "busy" | "closed" | "would_deadlock" | "not_queued" | "not_waiting" | "not_running" | "nothing_to_do" | "handler_failed" | "aborted" | "lagged" | "connection" | "authentication" | "quota" | "rate_limited" | "context_overflow" | "provider" | "refused" | "output_limit" | "max_turns" | "invalid_calls" | "budget_exceeded" | "invalid_output" | "compaction_failed" | "mcp" | "store" | "file_in_use" | "invalid_file" | "metadata_mismatch" | "no_worker" | "unknown_agent" | "agent_ended" | "forked" | "internal";

/** Every failure of midrun. The code is stable, and the message is for people. */
export type ErrorInfo = {
  /** What a program should test for. */
  code: ErrorCode;
  /** Names the cause. Its wording may change. */
  message: string;
  /** What a prompt had achieved before it failed. */
  outcome?: Outcome | null | undefined;
  /** Set when the fate of a call of a store's handle is unknown. Repeating the call with this id gets its answer. */
  requestId?: string | null | undefined;
};

/** What a session tells its listeners. */
export type Event = {
  type: "agent_start";
} | {
  type: "agent_end";
  /** What this run added. Of those that a compaction has replaced, only the last 2 MiB are kept. */
  messages: Message[];
  /** It failed, and a retry or a fallback model comes next. */
  willRetry: boolean;
} | {
  type: "agent_settled";
  /** An abort cut the work short. */
  aborted: boolean;
  /** The final failure, for those who have no outcome to read it from. Not every one leaves a failed reply. */
  error?: ErrorInfo | null | undefined;
  /** The calls that the work waits for. */
  pendingCalls: PendingCall[];
} | {
  type: "turn_start";
} | {
  type: "turn_end";
  /** The reply. */
  message: Message;
  /** The results of its calls, in call order. */
  toolResults: Message[];
} | {
  type: "message_start";
  /** A reply is still empty here. Any other message is whole. */
  message: Message;
} | {
  type: "message_update";
  /** Only what is new. */
  assistantMessageEvent: AssistantMessageEvent;
} | {
  type: "message_end";
  /** In its final form. */
  message: Message;
} | {
  type: "tool_execution_start";
  /** The call's `id` in the reply. */
  toolCallId: string;
  /** As the model wrote it, so there may be no such tool. */
  toolName: string;
  /** The arguments, before they are checked. */
  args: Record<string, unknown>;
} | {
  type: "tool_execution_update";
  /** The call's `id` in the reply. */
  toolCallId: string;
  /** The tool that is running. */
  toolName: string;
  /** As in `tool_execution_start`. */
  args: Record<string, unknown>;
  /** What the tool reported. The model never sees it. */
  partialResult: ToolOutput;
} | {
  type: "tool_execution_end";
  /** The call's `id` in the reply. */
  toolCallId: string;
  /** As in `tool_execution_start`. */
  toolName: string;
  /** As the `tool_result` handlers have left it. */
  result: ToolOutput;
  /** The call failed, or never ran. */
  isError: boolean;
  /** Absent when the tool did not run. */
  durationMs?: number | null | undefined;
  /** The call has no result yet, because it waits. It gets a new start and end when it goes on. */
  waiting?: boolean | undefined;
} | {
  type: "tool_execution_detached";
  /** The call's `id` in the reply. */
  toolCallId: string;
  /** The tool that goes on running. */
  toolName: string;
} | PendingCall & {
  type: "tool_call_waiting";
} | {
  type: "tool_call_resolved";
  /** As in its `tool_call_waiting`. */
  toolCallId: string;
} | QueueState & {
  type: "queue_update";
} | {
  type: "auto_retry_start";
  /** 1 for the first retry. */
  attempt: number;
  /** The option `retry.maxRetries`. */
  maxAttempts: number;
  /** How long this wait is. */
  delayMs: number;
  /** Why the request failed. */
  errorMessage: string;
} | {
  type: "auto_retry_end";
  /** A reply succeeded. */
  success: boolean;
  /** How many retries there were. */
  attempt: number;
  /** Why they were given up. Absent after a success. */
  finalError?: string | null | undefined;
} | {
  type: "model_fallback";
  /** The model that failed. */
  from: string;
  /** The model that is asked from now until the next prompt. */
  to: string;
  /** The last failure of `from`. */
  errorMessage: string;
} | {
  type: "request_repaired";
  /** Which repair was made, such as `attachments`. docs/models.md lists them. */
  repair: string;
  /** The provider's refusal. */
  errorMessage: string;
} | {
  type: "rewound";
  /** The first message that left. */
  messageId: string;
} | {
  type: "compaction_start";
  /** What set it off. */
  reason: CompactionReason;
} | {
  type: "compaction_end";
  /** As in its `compaction_start`. */
  reason: CompactionReason;
  /** Absent if it failed or was aborted. */
  result?: CompactionResult | null | undefined;
  /** An abort ended it. */
  aborted: boolean;
  /** It answered an overflow, and the request is now made again. */
  willRetry: boolean;
  /** Why it failed. Absent after a success or an abort. */
  errorMessage?: string | null | undefined;
} | {
  type: "thinking_level_changed";
  /** The new level. */
  level: ThinkingLevel;
} | {
  type: "extension_error";
  /** The handler's name, or what was left out: `tools`, `prompts` or `skills`. */
  event: string;
  /** What went wrong, for a person. */
  error: string;
} | {
  type: "snapshot";
  /** The transcript, without the reply that is streaming. */
  messages: Message[];
  /** The reply that is streaming, as far as it has come. */
  partial: Message | null;
  /** The argument text of that reply's calls, which later `toolcall_delta`s extend. */
  partialArguments: PartialArguments[];
  /** The calls that have started and not ended, detached ones included. */
  runningTools: RunningTool[];
  /** The calls that wait for an answer, those of descendants included. */
  pendingCalls: PendingCall[];
  /** The messages that are queued. */
  queue: QueueState;
  /** Whether work is under way, so that an `agent_settled` is still to come. */
  isStreaming: boolean;
  /** Where in `messages` the work under way began. */
  runStart?: number | null | undefined;
};

/** The points at which a handler can run. */
export type Hook = "input" | "before_request" | "context" | "tool_call" | "tool_result" | "turn_end" | "agent_before_settle" | "session_start" | "session_shutdown";

/** A picture, in base64. */
export type Image = {
  /** Base64, without a `data:` prefix. */
  data: string;
  /** `image/png`, `image/jpeg`, `image/gif` or `image/webp`. */
  mimeType: string;
};

/** What an `input` handler makes of a text. */
export type InputAction = {
  action: "continue";
} | {
  action: "handled";
} | {
  action: "transform";
  /** What later handlers get, and then the model. */
  text: string;
};

/** What an `input` handler is told. */
export type InputEvent = {
  /** As earlier handlers have left it. Templates and skills are not yet expanded. */
  text: string;
  /** The message's image blocks. */
  images: Content[];
  /** The message's document blocks. Absent when there are none. */
  documents?: Content[] | undefined;
};

/** What a model can read. */
export type InputKind = "text" | "image" | "document";

/** A model that midrun knows by name. */
export type KnownModel = {
  /** `provider/id`, as the option `model` takes it. */
  name: string;
  /** The preset that serves it. */
  provider: string;
  /** What the provider calls it. It may contain slashes. */
  id: string;
  /** In tokens. */
  contextWindow: number;
  /** The most tokens of one reply. */
  maxTokens: number;
  /** Absent if it is unknown. A very long prompt may cost more. */
  cost?: Prices | null | undefined;
  /** Any other level becomes the nearest of these. */
  thinkingLevels: ThinkingLevel[];
  /** What it can read. */
  input: InputKind[];
};

/** The sizes and counts past which a session refuses. */
export type Limits = {
  /** One message, with its images and documents. */
  messageBytes?: number | undefined;
  /** Both queues together. */
  queueMessages?: number | undefined;
  /** The text in both queues together. The default is 8 MiB. */
  queueTextBytes?: number | undefined;
  /** Images and documents. */
  queueImageBytes?: number | undefined;
  /** One line that is sent to `midrun-rpc`. The default is 64 MiB. */
  rpcLineBytes?: number | undefined;
  /** One event of a provider's stream. The default is 16 MiB. */
  streamEventBytes?: number | undefined;
  /** One whole reply of a model or an MCP server. The default is 64 MiB. */
  replyBytes?: number | undefined;
  /** A tool result's text as the model sees it. The transcript keeps it whole. */
  toolResultBytes?: number | undefined;
  /** How far a reader of `events()` may fall behind. */
  eventBufferBytes?: number | undefined;
  /** How many calls of one reply run at once. The others follow as those end. */
  concurrentCalls?: number | undefined;
};

/** What a Chat Completions server calls the output limit. */
export type MaxTokensField = "max_tokens" | "max_completion_tokens";

/** An MCP server: a `command` to start, or a `url` to reach. `${NAME}` and `${NAME:-default}` stand for variables in `command`, `args`, `cwd`, `env`, `url` and `headers`. */
export type McpServer = {
  /** `stdio` or `http`. Without it, `command` or `url` decides. */
  type?: string | null | undefined;
  /** The program, which is started without a shell. */
  command?: string | null | undefined;
  /** The command's arguments, each passed as it is once its variables are filled in. */
  args?: string[] | undefined;
  /** Added to a minimal environment. */
  env?: Record<string, string> | undefined;
  /** The folder that the command starts in. By default, this process's. */
  cwd?: string | null | undefined;
  /** A streamable HTTP endpoint. */
  url?: string | null | undefined;
  /** Sent with each request. */
  headers?: Record<string, string> | undefined;
  /** Leaves the server out: it is neither started nor reached. */
  disabled?: boolean | undefined;
  /** `false` is the same as `disabled: true`. */
  enabled?: boolean | null | undefined;
  /** Offers only these tools, by the server's own names for them, in which `*` stands for any text. */
  tools?: string[] | null | undefined;
  /** As `tools`. With both, a tool must be in both. */
  includeTools?: string[] | null | undefined;
  /** Tools that are not offered. */
  excludeTools?: string[] | undefined;
  /** The time to start, connect and list the tools. The default is 60 000. */
  connectTimeoutMs?: number | null | undefined;
};

/** One entry of a conversation. */
export type Message = UserMessage & {
  role: "user";
} | AssistantMessage & {
  role: "assistant";
} | ToolResultMessage & {
  role: "toolResult";
} | CustomMessage & {
  role: "custom";
} | CompactionSummaryMessage & {
  role: "compactionSummary";
} | BranchSummaryMessage & {
  role: "branchSummary";
};

/** What a model function yields. A plain string is a piece of text. Returning without `stop` is a normal stop. */
export type ModelDelta = {
  type: "text";
  text: string;
} | {
  type: "thinking";
  text: string;
} | {
  type: "signature";
  signature: string;
} | {
  type: "textSignature";
  signature: string;
} | {
  type: "endBlock";
} | {
  type: "toolCall";
  index?: number | null | undefined;
  id?: string | null | undefined;
  name?: string | null | undefined;
  /** An object, or a piece of JSON text. */
  arguments?: unknown;
  /** Comes back with the call in later requests. */
  signature?: string | null | undefined;
} | {
  type: "usage";
  input?: number | null | undefined;
  output?: number | null | undefined;
  cacheRead?: number | null | undefined;
  cacheWrite?: number | null | undefined;
} | {
  type: "stop";
  reason: ModelStop;
} | {
  type: "error";
  message: string;
  status?: number | null | undefined;
  /** Outranks the status. */
  retryable?: boolean | null | undefined;
};

/** A model's name and limits. */
export type ModelInfo = {
  /** What the provider calls the model. */
  id: string;
  /** The wire format, such as `anthropic-messages`. It is `scripted` for a script, and `function` for a function. */
  api: string;
  /** The preset, or the label of an endpoint, which by default is `custom`. */
  provider: string;
  /** Without its query. Absent for a model that is not behind an HTTP API. */
  baseUrl?: string | null | undefined;
  /** In tokens. Without it, compaction waits for the provider's overflow error. */
  contextWindow?: number | null | undefined;
  /** The most tokens of one reply, if that is known. */
  maxTokens?: number | null | undefined;
};

/** All that a model is given for one reply. */
export type ModelRequest = {
  /** Empty when there is none. */
  systemPrompt: string;
  /** User, assistant and tool result messages only. None is empty, and each call has a unique id and one result straight after it. A message that was in an earlier request of the session is the same allocation. */
  messages: Message[];
  /** The same allocation until the tools change. */
  tools: ToolSpec[];
  /** Whether this reply may, must or must not call a tool. */
  toolChoice: ToolChoice;
  /** As it was asked for. It is the model's job to fit it to the levels that it has. */
  thinkingLevel: ThinkingLevel;
  /** The same for every request of a conversation, so it can key a prompt cache. */
  sessionId: string;
};

/** "provider/id", an endpoint, or a script. */
export type ModelSpec = string | Endpoint | Script;

export type ModelStop = "stop" | "toolUse" | "length" | "refused";

/** A message from the program and not from the user. It rides the queues, but is not shown or cleared with them. */
export type Notice = {
  /** The model reads it as a user's message. */
  text?: string | undefined;
  /** When it enters. The default is `steer`. */
  deliverAs?: StreamingBehavior | undefined;
  /** Starts a run if the session is idle and its last run was not aborted. */
  triggerTurn?: boolean | undefined;
  /** Goes ahead of all that is queued, and past the queue limits. */
  urgent?: boolean | undefined;
  /** Tells the program's notices apart in the transcript. The default is `notice`. */
  customType?: string | null | undefined;
};

/** One thing that is asked of a session. The field `type` names it. */
export type Operation = UserInput & {
  type: "prompt";
} | {
  type: "run";
  /** The message, in the fields of `prompt`. */
  input: UserInput;
  /** Asks for a validated value. */
  output?: OutputRequest | null | undefined;
} | UserInput & {
  type: "steer";
} | UserInput & {
  type: "follow_up";
} | {
  type: "send_message";
  /** The model reads it as a user's message. */
  text?: string | undefined;
  /** When it enters. The default is `steer`. */
  deliverAs?: StreamingBehavior | undefined;
  /** Starts a run if the session is idle and its last run was not aborted. */
  triggerTurn?: boolean | undefined;
  /** Goes ahead of all that is queued, and past the queue limits. */
  urgent?: boolean | undefined;
  /** Tells the program's notices apart in the transcript. The default is `notice`. */
  customType?: string | null | undefined;
} | {
  type: "continue";
} | {
  type: "resume";
} | {
  type: "resolve_call";
  /** One of `pendingCalls`. Any other fails with `not_waiting`. */
  toolCallId: string;
  /** It must fit the call's `kind`. */
  answer: CallAnswer;
} | {
  type: "stop_call";
  /** A call that is neither running nor detached fails with `not_running`. */
  toolCallId: string;
} | {
  type: "settled";
} | {
  type: "abort";
  /** What becomes of the queued messages. By default they continue in a new run. */
  queued?: AbortMode | null | undefined;
} | {
  type: "interrupt";
} | {
  type: "abort_retry";
} | {
  type: "clear_queue";
} | {
  type: "edit_queued";
  /** Fails with `not_queued` once the message has left its queue. */
  messageId: string;
  /** The new text. */
  message: string;
} | {
  type: "move_queued";
  /** Fails with `not_queued` once the message has left its queue. */
  messageId: string;
  /** It may be the one that the message is in. */
  queue: Destination;
  /** Its new place in that queue, from 0. */
  index?: number | null | undefined;
} | {
  type: "withdraw_queued";
  /** Of a message or a notice. Fails with `not_queued` once it has left its queue. */
  messageId: string;
} | {
  type: "set_steering_mode";
  /** Applies from the next boundary. */
  mode: QueueMode;
} | {
  type: "set_follow_up_mode";
  /** Applies from the next boundary. */
  mode: QueueMode;
} | {
  type: "compact";
  /** Added to the request for the summary, such as what it must keep. */
  customInstructions?: string | null | undefined;
} | {
  type: "rewind";
  /** The `id` of a user's message that is still in the transcript. */
  messageId: string;
} | {
  type: "fork";
  /** One that `get_fork_messages` gave. */
  entryId: string;
} | {
  type: "new_session";
} | {
  type: "set_model";
  /** With the current one, the address and the key stay. Any other must be a preset. */
  provider: string;
  /** What the provider calls the model. */
  modelId: string;
} | {
  type: "set_thinking_level";
  /** One that the model lacks becomes the nearest that it has. */
  level: ThinkingLevel;
} | {
  type: "set_system_prompt";
  /** Replaces the whole of it. An empty one means none. */
  systemPrompt: string;
} | {
  type: "remove_tool";
  /** An unknown one fails with `invalid_input`. */
  name: string;
} | {
  type: "set_budget";
  /** What was spent so far counts toward it. */
  budget?: Budget | null | undefined;
} | {
  type: "set_auto_compaction";
  /** It also decides whether an overflow is answered with a compaction. */
  enabled: boolean;
} | {
  type: "set_auto_retry";
  /** Takes the place of the option `retry.enabled`. */
  enabled: boolean;
} | {
  type: "get_state";
} | {
  type: "get_snapshot";
} | {
  type: "get_messages";
} | {
  type: "get_queue";
} | {
  type: "get_pending_calls";
} | {
  type: "get_fork_messages";
} | {
  type: "get_usage";
} | {
  type: "get_last_assistant_text";
} | {
  type: "get_available_models";
} | {
  type: "get_models";
} | {
  type: "get_available_thinking_levels";
} | {
  type: "get_session_stats";
} | {
  type: "get_commands";
};

/** How a prompt ended. */
export type Outcome = {
  /** What became of the prompt when it was accepted. */
  disposition: Disposition;
  /** False when the prompt never entered the conversation. */
  delivered: boolean;
  /** True when the `messageId` had been accepted before, so that this is the first outcome again. */
  duplicate: boolean;
  /** The last reply to this prompt. Another prompt's answer never stands in. */
  text: string;
  /** Why the work ended. */
  stopReason: OutcomeStop;
  /** The messages of this call alone, from its prompt on. */
  messages: Message[];
  /** The usage of this call alone. */
  usage: TotalUsage;
  /** The calls that the work waits for. */
  pendingCalls: PendingCall[];
  /** The validated value, when the prompt asked for structured output. */
  output?: unknown;
};

/** `error` occurs only in the partial outcome that an error carries. */
export type OutcomeStop = "stop" | "length" | "aborted" | "waiting" | "error";

/** Asks for a validated value in the outcome's `output`. */
export type OutputRequest = {
  /** A JSON Schema. */
  schema: unknown;
  /** How many mismatches go back to the model before the prompt fails. */
  retries?: number | null | undefined;
};

/** As much of a call's arguments as has streamed. */
export type PartialArguments = {
  /** The call's block in the reply. */
  contentIndex: number;
  /** The start of a JSON text. */
  text: string;
};

/** One path, or several. */
export type Paths = string | string[];

/** A call that waits for an answer. */
export type PendingCall = {
  /** What `resolveCall` takes. */
  toolCallId: string;
  /** The tool that was called. */
  toolName: string;
  /** The values that the tool would get. */
  input: Record<string, unknown>;
  /** What the call waits for. */
  kind: PendingKind;
  /** The descendant that made the call, if it is not this session's own. */
  agentId?: string | null | undefined;
};

/** What a call waits for. */
export type PendingKind = "approval" | "result";

/** US dollars for a million tokens. */
export type Prices = {
  /** For the part of the prompt that was neither read from the cache nor written to it. */
  input: number;
  /** For the reply, thinking included. */
  output: number;
  /** By default, the price of input. */
  cacheRead: number | null;
  /** By default, the price of input. */
  cacheWrite: number | null;
};

/** How long the provider is asked to keep the prompt: not at all, five minutes, or an hour. */
export type PromptCache = "off" | "short" | "long";

/** How many of a queue's messages enter at one boundary. */
export type QueueMode = "one-at-a-time" | "all";

/** Both queues, whole: the texts, and their ids in the same order. */
export type QueueState = {
  /** The texts of the steers, the next to enter first. */
  steering: string[];
  /** The texts of the follow-ups, the next to enter first. */
  followUp: string[];
  /** One for each of `steering`, to edit, move or withdraw it by. */
  steeringIds: string[];
  /** One for each of `followUp`, to edit, move or withdraw it by. */
  followUpIds: string[];
};

/** The answer to one command. */
export type Response = {
  /** The command's own, if it had one. */
  id?: unknown;
  /** Tells it from an event. */
  type: ResponseType;
  /** The command's type, or `parse` if it had none. */
  command: string;
  /** False when there is an `error`. */
  success: boolean;
  /** What the command gave. */
  data?: unknown;
  /** Why it failed, for a person. */
  error?: string | null | undefined;
  /** Why it failed, for a program. */
  code?: ErrorCode | null | undefined;
};

/** The `type` of every response. */
export type ResponseType = "response";

/** How a request that failed for a passing reason is made again. */
export type RetryOptions = {
  /** With false, a transient failure is not retried. The default is true. */
  enabled?: boolean | undefined;
  /** How many times in a row a request is repeated. The default is 3. */
  maxRetries?: number | undefined;
  /** Doubles with each attempt. Each wait is up to a quarter shorter, at random. */
  baseDelayMs?: number | undefined;
  /** The longest wait, by default 60 000. If the provider asks for a longer one, the request fails at once. */
  maxDelayMs?: number | undefined;
};

/** A call that has started and not ended. */
export type RunningTool = {
  /** The call's `id` in the reply. */
  toolCallId: string;
  /** The tool that is running. */
  toolName: string;
  /** As in `tool_execution_start`. */
  args: Record<string, unknown>;
  /** The latest progress, if it has reported any. */
  partialResult?: ToolOutput | null | undefined;
  /** Whether it runs in the background, since a steer could not wait for it. */
  detached?: boolean | undefined;
};

/** A model that gives these replies in order, for tests and demos. */
export type Script = {
  /** One for each request. In JSON, a string stands for a reply of that text. */
  replies: (string | ScriptedReply)[];
  /** In tokens. With one, the session compacts at its threshold. */
  contextWindow?: number | null | undefined;
};

/** A tool call in a scripted reply. */
export type ScriptedCall = {
  /** The tool to call. It need not exist. */
  name: string;
  /** An object, or a string that is sent as it is, to test broken JSON. */
  arguments?: unknown;
  /** By default `call_1`, `call_2` and so on. */
  id?: string | null | undefined;
};

/** One reply: its thinking, text and calls in that order, and then its end. */
export type ScriptedReply = {
  /** Streams word by word. */
  text?: string | undefined;
  /** Streams word by word, before the text. */
  thinking?: string | undefined;
  /** They follow the text. */
  toolCalls?: ScriptedCall[] | undefined;
  /** The default is `stop`. */
  stopReason?: ScriptedStop | undefined;
  /** Fails with this message, after any text. */
  error?: string | null | undefined;
  /** Fails as this HTTP status would: 503 is retried, 401 is not. */
  status?: number | null | undefined;
  /** Without it, every count is 0. */
  usage?: ScriptedUsage | null | undefined;
  /** The wait before the first piece. */
  delayMs?: number | undefined;
  /** The wait between pieces. */
  paceMs?: number | undefined;
  /** Streams its pieces, then waits until it is aborted. */
  hang?: boolean | undefined;
};

/** Why a scripted reply ends. */
export type ScriptedStop = "stop" | "length";

/** The token counts that a scripted reply reports. */
export type ScriptedUsage = {
  /** Tokens of the prompt, apart from the cached ones. */
  input?: number | undefined;
  /** Tokens of the reply. */
  output?: number | undefined;
  /** Tokens of the prompt that were read from the cache. */
  cacheRead?: number | undefined;
  /** Tokens of the prompt that were written to the cache. */
  cacheWrite?: number | undefined;
};

/** All that a session is opened with. */
export type SessionOptions = {
  /** Without one, the variable `MIDRUN_MODEL` is read. */
  model?: ModelSpec | null | undefined;
  /** Tried in order when a model's retries run out or its account is empty. */
  fallbackModels?: ModelSpec[] | undefined;
  /** Sent with every request. By default there is none. */
  systemPrompt?: string | null | undefined;
  /** MCP servers by name, whose tools the model is offered. They connect before the first run. */
  mcpServers?: Record<string, McpServer> | undefined;
  /** History to start from. */
  messages?: Message[] | undefined;
  /** The default is `off`. A level that the model lacks becomes the nearest that it has. */
  thinkingLevel?: ThinkingLevel | undefined;
  /** How many steers a turn takes. A mode that was set later, and stored, outranks this. */
  steeringMode?: QueueMode | undefined;
  /** How many follow-ups a turn takes. A mode that was set later, and stored, outranks this. */
  followUpMode?: QueueMode | undefined;
  /** How a request is made again after a transient failure. */
  retry?: RetryOptions | undefined;
  /** When the older messages are replaced by a summary. */
  compaction?: CompactionOptions | undefined;
  /** The sizes and counts past which the session refuses. */
  limits?: Limits | undefined;
  /** A prompt that needs more turns than this fails. 0 is unlimited, as is the default. */
  maxTurns?: number | null | undefined;
  /** The most that the session may spend over its life, its children included. */
  budget?: Budget | undefined;
  /** What a prompt does to calls that wait. */
  whenWaiting?: WhenWaiting | undefined;
  /** A stream that makes no progress for this long is a transient failure. */
  streamIdleTimeoutMs?: number | undefined;
  /** How long an abort waits for a tool or a listener before it leaves it behind. */
  abortGraceMs?: number | undefined;
  /** Shows the model the text of a reply that was aborted. */
  keepInterruptedText?: boolean | undefined;
  /** Keeps every notice from starting a run, for a session whose runs something else manages. */
  noticesWaitForPrompt?: boolean | undefined;
  /** Without one, the session lives in memory. */
  sessionFile?: string | null | undefined;
  /** When the session file is flushed to the disk. The default is `settlement`. */
  sync?: SyncMode | undefined;
  /** Folders or files of prompt templates. */
  promptsDir?: Paths | null | undefined;
  /** Folders or files of skills. */
  skillsDir?: Paths | null | undefined;
};

/** A session's settings, and what it is doing. */
export type SessionState = {
  /** The session's own, also while a fallback stands in for it. */
  model: ModelInfo;
  /** As it was set, whether or not the model has that level. */
  thinkingLevel: ThinkingLevel;
  /** True from `started` until the settlement. */
  isStreaming: boolean;
  /** True while a compaction is under way, whatever set it off. */
  isCompacting: boolean;
  /** How many steers a turn takes. */
  steeringMode: QueueMode;
  /** How many follow-ups a turn takes. */
  followUpMode: QueueMode;
  /** Its absolute path. Absent for a session without a file. */
  sessionFile?: string | null | undefined;
  /** A new conversation gets a new one. */
  sessionId: string;
  /** Whether compaction runs by itself. */
  autoCompactionEnabled: boolean;
  /** The length of the transcript, which a compaction shortens. */
  messageCount: number;
  /** The messages in both queues, notices aside. */
  pendingMessageCount: number;
};

/** The counts are of the messages since the last compaction; the tokens and the cost are of the whole session. */
export type SessionStats = {
  /** Its absolute path. Absent for a session without a file. */
  sessionFile?: string | null | undefined;
  /** A new conversation gets a new one. */
  sessionId: string;
  /** Prompts, steers and follow-ups that were delivered. */
  userMessages: number;
  /** Replies, failed and aborted ones included. */
  assistantMessages: number;
  /** The calls in those replies, whether or not they ran. */
  toolCalls: number;
  /** Results, errors included. */
  toolResults: number;
  /** Of every role, so notices and summaries count too. */
  totalMessages: number;
  /** Of the session's own requests, without its children's. */
  tokens: TokenTotals;
  /** US dollars for those tokens. Zero unless the model has prices. */
  cost: number;
  /** Absent when the model's context window is unknown. */
  contextUsage?: ContextUsage | null | undefined;
};

/** What a stored session is doing. */
export type SessionStatus = "idle" | "running" | "waiting";

/** Where a command comes from, in Pi's terms. */
export type SourceInfo = {
  /** The file's absolute path, or `<inline>` for a registered command. */
  path: string;
  /** `local` for a file, `inline` for a registered command. */
  source: string;
  /** Always `temporary`: it was given to this session, not found in settings. */
  scope: string;
  /** Always `top-level`. */
  origin: string;
};

/** What one spawn may set. */
export type SpawnOptions = {
  /** The turn after which it is told to wrap up, or 0 for no limit. By default, its type's. */
  maxTurns?: number | null | undefined;
  /** How many more turns it gets before it is stopped. By default, its type's. */
  graceTurns?: number | null | undefined;
  /** For an agent that a caller waits on, and stops if it is itself cancelled. It never waits for a slot. */
  foreground?: boolean | undefined;
};

/** Why a reply ended. */
export type StopReason = "pending" | "stop" | "length" | "toolUse" | "error" | "aborted";

/** How a store works. With [`Self::with_session`] this process is a worker, and otherwise only a client. */
export type StoreOptions = {
  /** How long a worker may be silent before others take over its sessions. */
  leaseMs?: number | undefined;
  /** How long `close` lets running calls go on. */
  drainMs?: number | undefined;
  /** How long a call waits for a worker to take it. */
  timeoutMs?: number | undefined;
  /** How many sessions this worker runs at a time. */
  maxRunning?: number | undefined;
  /** A URL of the same database that does not lead through a pooler, for notifications. */
  listenUrl?: string | null | undefined;
  /** The Postgres schema that holds the tables. The default is `midrun`. */
  schema?: string | null | undefined;
};

/** One entry of a store's list. */
export type StoredSession = {
  /** What `get` takes. */
  id: string;
  /** That of the handle which first wrote to it. */
  metadata: Record<string, unknown>;
  /** As of its last commit. */
  status: SessionStatus;
  /** When it last changed, in milliseconds since 1970. */
  updatedAt: number;
};

/** Where a prompt goes if the session is busy. */
export type StreamingBehavior = "steer" | "followUp" | "now";

/** How a supervisor's closing went. */
export type SupervisorClosed = {
  /** The ids of the agents whose `session_shutdown` handlers did not finish in time. */
  unfinished: string[];
};

/** Each event carries the agent's record as it then stood. */
export type SupervisorEvent = {
  /** What has changed. */
  type: AgentChange;
  /** The whole record, after the change. */
  record: AgentRecord;
};

/** All that a supervisor is opened with. */
export type SupervisorOptions = {
  /** For the types that name none. */
  model?: ModelSpec | null | undefined;
  /** The types that can be spawned, by name. There must be at least one. */
  agents?: Record<string, AgentType> | undefined;
  /** Past this many, background agents wait in order. */
  maxConcurrent?: number | undefined;
  /** 1 allows children, 2 grandchildren. */
  maxDepth?: number | undefined;
  /** The turn after which an agent is told to wrap up. 0 is unlimited, as is the default. */
  maxTurns?: number | null | undefined;
  /** How many more turns it gets before it is stopped. */
  graceTurns?: number | undefined;
  /** How long an agent is kept once its result has been read and no handle to it lives. */
  retainMs?: number | undefined;
  /** What every child's session starts from, such as `retry` and `compaction`. */
  session?: SessionOptions | undefined;
};

/** When the session file is flushed to the disk. In both modes a change survives a killed process once it is made. */
export type SyncMode = "settlement" | "always";

/** How hard a model is asked to think. */
export type ThinkingLevel = "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";

/** How a model is asked to think. */
export type ThinkingMode = "adaptive" | "budget";

/** The tokens that a session has used. */
export type TokenTotals = {
  /** Of prompts, apart from the cached ones. */
  input: number;
  /** Of replies, thinking included. */
  output: number;
  /** Of prompts, read from the provider's cache. */
  cacheRead: number;
  /** Of prompts, written to the provider's cache. */
  cacheWrite: number;
  /** The sum of the four. */
  total: number;
};

/** A model's request to run a tool. */
export type ToolCall = {
  /** Unique over the session's life: one that the model repeats or leaves out is replaced. */
  id: string;
  /** As the model wrote it, so there may be no such tool. */
  name: string;
  /** Empty when the model sent something other than a JSON object. */
  arguments: Record<string, unknown>;
  /** Opaque data that the provider wants back with the call. */
  thoughtSignature?: string | null | undefined;
};

/** What a `tool_call` handler is told. */
export type ToolCallEvent = {
  /** Unique over the session's life. */
  toolCallId: string;
  /** The tool that would run. */
  toolName: string;
  /** The values that the tool will get. */
  input: Record<string, unknown>;
  /** True when the call has waited and was approved. It can then be blocked, but not deferred again. */
  approved: boolean;
  /** The agent that made the call, if a child agent did. */
  agentId?: string | null | undefined;
};

/** A field that is misspelled blocks the call, as any other failure of the handler does. */
export type ToolCallVerdict = {
  /** Keeps the call from running. It gets an error result. */
  block?: boolean | undefined;
  /** What the model is told of a block. An answer that has it must also have `block` or `defer`. */
  reason?: string | null | undefined;
  /** Makes the call wait for approval, unless it is blocked. */
  defer?: boolean | undefined;
};

/** Whether the model may, must or must not call a tool. */
export type ToolChoice = "auto" | "none" | "required" | {
  name: string;
};

/** What a tool returns, or reports as progress. */
export type ToolOutput = {
  /** What the model sees. */
  content: Content[];
  /** For the program; the model never sees it. */
  details?: unknown;
  /** Tells the model that the call failed. The run goes on. */
  isError?: boolean | undefined;
  /** When every result of a batch has this, the model is not asked again. */
  terminate?: boolean | undefined;
};

/** What a `tool_result` handler is told. */
export type ToolResultEvent = {
  /** The call that this answers. */
  toolCallId: string;
  /** The tool that was called. */
  toolName: string;
  /** The arguments of the call. */
  input: Record<string, unknown>;
  /** What the model would see, as earlier handlers have left it. */
  content: Content[];
  /** For the program; the model never sees it. */
  details: unknown;
  /** Whether the model would be told that the call failed. */
  isError: boolean;
  /** The agent that made the call, if a child agent did. */
  agentId?: string | null | undefined;
};

/** The answer to one tool call. */
export type ToolResultMessage = {
  /** Every message of a transcript has one. It is not the call's. */
  id?: string | null | undefined;
  /** The `id` of the call that it answers. */
  toolCallId: string;
  /** The tool that was called. */
  toolName: string;
  /** The whole result. The model sees its text up to `limits.toolResultBytes`. */
  content: Content[];
  /** For the program; the model never sees it. */
  details?: unknown;
  /** The call failed, or never ran. */
  isError: boolean;
  /** When every result of a batch has this, the model is not asked again. */
  terminate?: boolean | undefined;
  /** Unix milliseconds. */
  timestamp: number;
};

/** Replaces the fields that it has. A handler may also return anything that a tool may, which replaces the content. */
export type ToolResultPatch = {
  /** What the model sees. */
  content?: Content[] | null | undefined;
  /** For the program; the model never sees it. */
  details?: unknown;
  /** Whether the model is told that the call failed. */
  isError?: boolean | null | undefined;
  /** When every result of a batch has this, the model is not asked again. */
  terminate?: boolean | null | undefined;
};

/** A tool as the model sees it. */
export type ToolSpec = {
  /** Up to 64 letters, digits, `_` and `-`. */
  name: string;
  /** Tells the model what the tool does, and when to call it. */
  description: string;
  /** A JSON Schema of type `object`. */
  parameters: unknown;
};

/** What a session's own requests have used, and what its descendants have. */
export type TotalUsage = {
  /** Input tokens that were neither read from the cache nor written to it. */
  input: number;
  /** Includes reasoning. */
  output: number;
  /** Input tokens that were read from the provider's cache. */
  cacheRead: number;
  /** Input tokens that were written to the provider's cache. */
  cacheWrite: number;
  /** The sum of the four counts. */
  totalTokens: number;
  /** Zero unless the model was given prices. */
  cost: Cost;
  /** What the session's children, and theirs, have used. */
  children: Usage;
};

/** Tokens used, and what they cost. */
export type Usage = {
  /** Input tokens that were neither read from the cache nor written to it. */
  input: number;
  /** Includes reasoning. */
  output: number;
  /** Input tokens that were read from the provider's cache. */
  cacheRead: number;
  /** Input tokens that were written to the provider's cache. */
  cacheWrite: number;
  /** The sum of the four counts. */
  totalTokens: number;
  /** Zero unless the model was given prices. */
  cost: Cost;
};

/** A user's message, as it is sent. */
export type UserInput = {
  /** The text. */
  message?: string | undefined;
  /** With one, the text may be empty. */
  images?: Image[] | null | undefined;
  /** With one, the text may be empty. */
  documents?: Document[] | null | undefined;
  /** Makes a resend harmless. */
  messageId?: string | null | undefined;
  /** For a prompt: the queue to join if the session is busy. */
  streamingBehavior?: StreamingBehavior | null | undefined;
  /** For a steer: it does not wait for the reply or the calls that are under way. */
  now?: boolean | null | undefined;
};

/** What a user said. */
export type UserMessage = {
  /** The id that the message had in its queue. */
  id?: string | null | undefined;
  /** Its text, images and documents. A plain string is read as one block of text. */
  content: Content[];
  /** Unix milliseconds. */
  timestamp: number;
};

/** What a prompt does to calls that wait. */
export type WhenWaiting = "deny" | "hold";
