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
export type AgentStatus = "queued" | "running" | "completed" | "error" | "waiting" | "steered" | "aborted" | "stopped";

/** A kind of agent that can be spawned. */
export type AgentType = {
  /** Tells a parent's model what this type is for. */
  description?: string | undefined;
  systemPrompt?: string | null | undefined;
  model?: ModelSpec | null | undefined;
  /** Each agent of this type has its own connections to them. */
  mcpServers?: Record<string, McpServer> | undefined;
  maxTurns?: number | null | undefined;
  graceTurns?: number | null | undefined;
  /** The types that this one may spawn in turn. With none, it is not offered the `Agent` tool. */
  delegates?: string[] | undefined;
};

/** The sum over every request of the agent's life. */
export type AgentUsage = {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  /** input + output + cacheWrite. Cache reads would count the same prefix again in each turn. */
  total: number;
  cost: number;
};

/** The wire format that a server speaks. */
export type Api = "openai-completions" | "anthropic-messages" | "openai-responses" | "google-generative-ai";

/** One block of a reply. */
export type AssistantContent = {
  type: "text";
  text: string;
} | {
  type: "thinking";
  thinking: string;
  /** Opaque data that the provider wants back with the block. */
  thinkingSignature?: string | null | undefined;
  redacted?: boolean | undefined;
} | ToolCall & {
  type: "toolCall";
};

/** A model's reply. */
export type AssistantMessage = {
  id?: string | null | undefined;
  content: AssistantContent[];
  api: string;
  provider: string;
  model: string;
  responseId?: string | null | undefined;
  /** Identifies the prompt that the thinking signatures are bound to. */
  signatureScope?: string | null | undefined;
  /** Opaque data that the provider wants back with each text block, in their order. An empty one stands for none. */
  textSignatures?: string[] | undefined;
  usage: Usage;
  stopReason: StopReason;
  errorMessage?: string | null | undefined;
  /** A steer that could not wait cut this reply short. The model is shown its text, ahead of that steer. */
  cutBySteer?: boolean | undefined;
  timestamp: number;
};

/** One step of a reply that is streaming. */
export type AssistantMessageEvent = {
  type: "text_start";
  contentIndex: number;
} | {
  type: "text_delta";
  contentIndex: number;
  delta: string;
} | {
  type: "text_end";
  contentIndex: number;
  content: string;
} | {
  type: "thinking_start";
  contentIndex: number;
} | {
  type: "thinking_delta";
  contentIndex: number;
  delta: string;
} | {
  type: "thinking_end";
  contentIndex: number;
  content: string;
} | {
  type: "toolcall_start";
  contentIndex: number;
  id: string;
  toolName: string;
} | {
  type: "toolcall_delta";
  contentIndex: number;
  delta: string;
} | {
  type: "toolcall_end";
  contentIndex: number;
  toolCall: AssistantContent;
};

/** Each field that is given applies to this request alone. */
export type BeforeRequestAnswer = {
  systemPrompt?: string | null | undefined;
  /** Some of the event's tools. The others cannot be called in this turn. */
  tools?: string[] | null | undefined;
  toolChoice?: ToolChoice | null | undefined;
  /** `provider/id`, or the JSON of an endpoint. */
  model?: ModelSpec | null | undefined;
  thinkingLevel?: ThinkingLevel | null | undefined;
};

/** What a `before_request` handler is told. It includes what earlier handlers have changed. */
export type BeforeRequestEvent = {
  /** 1 for the first request of a prompt. */
  turn: number;
  systemPrompt: string;
  /** The names of the tools. */
  tools: string[];
  model: ModelInfo;
  /** Of the whole session so far. */
  usage: TotalUsage;
};

/** A field that is given replaces what earlier handlers asked for. */
export type BoundaryAnswer = {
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
  continue: boolean;
};

/** What happened on a branch that Pi left. */
export type BranchSummaryMessage = {
  id?: string | null | undefined;
  summary: string;
  fromId: string | null;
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
  steering: string[];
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
  description?: string | null | undefined;
  source: CommandSource;
  sourceInfo: SourceInfo;
};

/** What stands behind a slash word. */
export type CommandSource = "prompt" | "skill" | "extension";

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
  summary: string;
  firstKeptEntryId: string;
  tokensBefore: number;
  estimatedTokensAfter: number;
  usage: Usage;
};

/** Stands for the messages that a compaction removed. */
export type CompactionSummaryMessage = {
  id?: string | null | undefined;
  summary: string;
  tokensBefore: number;
  /** What the conversation had used apart from the messages that follow this one. */
  usage?: Usage | null | undefined;
  timestamp: number;
};

/** One block of a user's message or of a tool's result. */
export type Content = {
  type: "text";
  text: string;
} | Image & {
  type: "image";
} | Document & {
  type: "document";
};

/** What the model sees this time. The transcript stays as it is. */
export type ContextAnswer = {
  messages?: Message[] | null | undefined;
};

/** What a `context` handler is told. */
export type ContextEvent = {
  /** What the model would see. */
  messages: Message[];
};

/** How much of the model's context window the conversation fills. */
export type ContextUsage = {
  tokens: number;
  contextWindow: number;
  percent: number;
};

/** US dollars. */
export type Cost = {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  total: number;
};

/** A notice, or a handler's entry. The model reads it as a user message. */
export type CustomMessage = {
  id?: string | null | undefined;
  customType: string;
  content: Content[];
  display: boolean;
  details?: unknown;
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
  id: string;
  /** A preset, which fills in what is left out. Beside `api` and `baseUrl` it is only a label. */
  provider?: string | null | undefined;
  api?: Api | null | undefined;
  baseUrl?: string | null | undefined;
  apiKey?: string | null | undefined;
  /** Sent with each request, in place of midrun's own of the same name. */
  headers?: Record<string, string> | undefined;
  /** In tokens. If the catalogue has none either, compaction waits for the provider's overflow error. */
  contextWindow?: number | null | undefined;
  /** The most tokens of one reply, thinking included. */
  maxTokens?: number | null | undefined;
  /** The name under which Chat Completions gets `maxTokens`. */
  maxTokensField?: MaxTokensField | null | undefined;
  temperature?: number | null | undefined;
  /** Merged into each request. A null removes the field. */
  extraBody?: Record<string, unknown> | undefined;
  cost?: Prices | null | undefined;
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
  code: ErrorCode;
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
  messages: Message[];
  willRetry: boolean;
} | {
  type: "agent_settled";
  aborted: boolean;
  /** The final failure, for those who have no outcome to read it from. Not every one leaves a failed reply. */
  error?: ErrorInfo | null | undefined;
  /** The calls that the work waits for. */
  pendingCalls: PendingCall[];
} | {
  type: "turn_start";
} | {
  type: "turn_end";
  message: Message;
  toolResults: Message[];
} | {
  type: "message_start";
  message: Message;
} | {
  type: "message_update";
  assistantMessageEvent: AssistantMessageEvent;
} | {
  type: "message_end";
  message: Message;
} | {
  type: "tool_execution_start";
  toolCallId: string;
  toolName: string;
  args: Record<string, unknown>;
} | {
  type: "tool_execution_update";
  toolCallId: string;
  toolName: string;
  args: Record<string, unknown>;
  partialResult: ToolOutput;
} | {
  type: "tool_execution_end";
  toolCallId: string;
  toolName: string;
  result: ToolOutput;
  isError: boolean;
  /** Absent when the tool did not run. */
  durationMs?: number | null | undefined;
  /** The call has no result yet, because it waits. It gets a new start and end when it goes on. */
  waiting?: boolean | undefined;
} | {
  type: "tool_execution_detached";
  toolCallId: string;
  toolName: string;
} | PendingCall & {
  type: "tool_call_waiting";
} | {
  type: "tool_call_resolved";
  toolCallId: string;
} | QueueState & {
  type: "queue_update";
} | {
  type: "auto_retry_start";
  attempt: number;
  maxAttempts: number;
  delayMs: number;
  errorMessage: string;
} | {
  type: "auto_retry_end";
  success: boolean;
  attempt: number;
  finalError?: string | null | undefined;
} | {
  type: "model_fallback";
  from: string;
  to: string;
  errorMessage: string;
} | {
  type: "request_repaired";
  repair: string;
  errorMessage: string;
} | {
  type: "rewound";
  messageId: string;
} | {
  type: "compaction_start";
  reason: CompactionReason;
} | {
  type: "compaction_end";
  reason: CompactionReason;
  result?: CompactionResult | null | undefined;
  aborted: boolean;
  willRetry: boolean;
  errorMessage?: string | null | undefined;
} | {
  type: "thinking_level_changed";
  level: ThinkingLevel;
} | {
  type: "extension_error";
  event: string;
  error: string;
} | {
  type: "snapshot";
  messages: Message[];
  /** The reply that is streaming, as far as it has come. */
  partial: Message | null;
  /** The argument text of that reply's calls, which later `toolcall_delta`s extend. */
  partialArguments: PartialArguments[];
  runningTools: RunningTool[];
  pendingCalls: PendingCall[];
  queue: QueueState;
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
  mimeType: string;
};

/** What an `input` handler makes of a text. */
export type InputAction = {
  action: "continue";
} | {
  action: "handled";
} | {
  action: "transform";
  text: string;
};

/** What an `input` handler is told. */
export type InputEvent = {
  text: string;
  images: Content[];
  documents?: Content[] | undefined;
};

/** What a model can read. */
export type InputKind = "text" | "image" | "document";

/** A model that midrun knows by name. */
export type KnownModel = {
  /** `provider/id`, as the option `model` takes it. */
  name: string;
  provider: string;
  id: string;
  contextWindow: number;
  /** The most tokens of one reply. */
  maxTokens: number;
  /** Absent if it is unknown. A very long prompt may cost more. */
  cost?: Prices | null | undefined;
  /** Any other level becomes the nearest of these. */
  thinkingLevels: ThinkingLevel[];
  input: InputKind[];
};

/** The sizes and counts past which a session refuses. */
export type Limits = {
  /** One message, with its images and documents. */
  messageBytes?: number | undefined;
  /** Both queues together. */
  queueMessages?: number | undefined;
  queueTextBytes?: number | undefined;
  /** Images and documents. */
  queueImageBytes?: number | undefined;
  rpcLineBytes?: number | undefined;
  streamEventBytes?: number | undefined;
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
  args?: string[] | undefined;
  /** Added to a minimal environment. */
  env?: Record<string, string> | undefined;
  cwd?: string | null | undefined;
  /** A streamable HTTP endpoint. */
  url?: string | null | undefined;
  /** Sent with each request. */
  headers?: Record<string, string> | undefined;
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
  id: string;
  api: string;
  provider: string;
  baseUrl?: string | null | undefined;
  contextWindow?: number | null | undefined;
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
  toolChoice: ToolChoice;
  thinkingLevel: ThinkingLevel;
  sessionId: string;
};

/** "provider/id", an endpoint, or a script. */
export type ModelSpec = string | Endpoint | Script;

export type ModelStop = "stop" | "toolUse" | "length" | "refused";

/** A message from the program and not from the user. It rides the queues, but is not shown or cleared with them. */
export type Notice = {
  text?: string | undefined;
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
  input: UserInput;
  output?: OutputRequest | null | undefined;
} | UserInput & {
  type: "steer";
} | UserInput & {
  type: "follow_up";
} | {
  type: "send_message";
  text?: string | undefined;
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
  toolCallId: string;
  answer: CallAnswer;
} | {
  type: "stop_call";
  toolCallId: string;
} | {
  type: "settled";
} | {
  type: "abort";
  queued?: AbortMode | null | undefined;
} | {
  type: "interrupt";
} | {
  type: "abort_retry";
} | {
  type: "clear_queue";
} | {
  type: "edit_queued";
  messageId: string;
  message: string;
} | {
  type: "move_queued";
  messageId: string;
  queue: Destination;
  index?: number | null | undefined;
} | {
  type: "withdraw_queued";
  messageId: string;
} | {
  type: "set_steering_mode";
  mode: QueueMode;
} | {
  type: "set_follow_up_mode";
  mode: QueueMode;
} | {
  type: "compact";
  customInstructions?: string | null | undefined;
} | {
  type: "rewind";
  messageId: string;
} | {
  type: "fork";
  entryId: string;
} | {
  type: "new_session";
} | {
  type: "set_model";
  provider: string;
  modelId: string;
} | {
  type: "set_thinking_level";
  level: ThinkingLevel;
} | {
  type: "set_system_prompt";
  systemPrompt: string;
} | {
  type: "remove_tool";
  name: string;
} | {
  type: "set_budget";
  budget?: Budget | null | undefined;
} | {
  type: "set_auto_compaction";
  enabled: boolean;
} | {
  type: "set_auto_retry";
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
  disposition: Disposition;
  /** False when the prompt never entered the conversation. */
  delivered: boolean;
  /** True when the `messageId` had been accepted before, so that this is the first outcome again. */
  duplicate: boolean;
  /** The last reply to this prompt. Another prompt's answer never stands in. */
  text: string;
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
export type OutcomeStop = "stop" | "length" | "aborted" | "error" | "waiting";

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
  input: number;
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
  steering: string[];
  followUp: string[];
  steeringIds: string[];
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
  enabled?: boolean | undefined;
  maxRetries?: number | undefined;
  /** Doubles with each attempt. Each wait is up to a quarter shorter, at random. */
  baseDelayMs?: number | undefined;
  maxDelayMs?: number | undefined;
};

/** A call that has started and not ended. */
export type RunningTool = {
  toolCallId: string;
  toolName: string;
  args: Record<string, unknown>;
  partialResult?: ToolOutput | null | undefined;
  /** Whether it runs in the background, since a steer could not wait for it. */
  detached?: boolean | undefined;
};

/** A model that gives these replies in order, for tests and demos. */
export type Script = {
  replies: (string | ScriptedReply)[];
  contextWindow?: number | null | undefined;
};

/** A tool call in a scripted reply. */
export type ScriptedCall = {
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
  thinking?: string | undefined;
  toolCalls?: ScriptedCall[] | undefined;
  stopReason?: ScriptedStop | undefined;
  /** Fails with this message, after any text. */
  error?: string | null | undefined;
  /** Fails as this HTTP status would: 503 is retried, 401 is not. */
  status?: number | null | undefined;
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
  input?: number | undefined;
  output?: number | undefined;
  cacheRead?: number | undefined;
  cacheWrite?: number | undefined;
};

/** All that a session is opened with. */
export type SessionOptions = {
  /** Without one, the variable `MIDRUN_MODEL` is read. */
  model?: ModelSpec | null | undefined;
  /** Tried in order when a model's retries run out or its account is empty. */
  fallbackModels?: ModelSpec[] | undefined;
  systemPrompt?: string | null | undefined;
  /** MCP servers by name, whose tools the model is offered. They connect before the first run. */
  mcpServers?: Record<string, McpServer> | undefined;
  /** History to start from. */
  messages?: Message[] | undefined;
  thinkingLevel?: ThinkingLevel | undefined;
  steeringMode?: QueueMode | undefined;
  followUpMode?: QueueMode | undefined;
  retry?: RetryOptions | undefined;
  compaction?: CompactionOptions | undefined;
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
  sync?: SyncMode | undefined;
  /** Folders or files of prompt templates. */
  promptsDir?: Paths | null | undefined;
  /** Folders or files of skills. */
  skillsDir?: Paths | null | undefined;
};

/** A session's settings, and what it is doing. */
export type SessionState = {
  model: ModelInfo;
  thinkingLevel: ThinkingLevel;
  /** True from `started` until the settlement. */
  isStreaming: boolean;
  isCompacting: boolean;
  steeringMode: QueueMode;
  followUpMode: QueueMode;
  sessionFile?: string | null | undefined;
  sessionId: string;
  autoCompactionEnabled: boolean;
  messageCount: number;
  pendingMessageCount: number;
};

/** The counts are of the messages since the last compaction; the tokens and the cost are of the whole session. */
export type SessionStats = {
  sessionFile?: string | null | undefined;
  sessionId: string;
  userMessages: number;
  assistantMessages: number;
  toolCalls: number;
  toolResults: number;
  totalMessages: number;
  tokens: TokenTotals;
  cost: number;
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
  maxTurns?: number | null | undefined;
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
  type: AgentChange;
  record: AgentRecord;
};

/** All that a supervisor is opened with. */
export type SupervisorOptions = {
  /** For the types that name none. */
  model?: ModelSpec | null | undefined;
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
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  total: number;
};

/** A model's request to run a tool. */
export type ToolCall = {
  id: string;
  name: string;
  /** Empty when the model sent something other than a JSON object. */
  arguments: Record<string, unknown>;
  thoughtSignature?: string | null | undefined;
};

/** What a `tool_call` handler is told. */
export type ToolCallEvent = {
  toolCallId: string;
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
  block?: boolean | undefined;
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
  content: Content[];
  /** For the program; the model never sees it. */
  details?: unknown;
  isError?: boolean | undefined;
  /** When every result of a batch has this, the model is not asked again. */
  terminate?: boolean | undefined;
};

/** What a `tool_result` handler is told. */
export type ToolResultEvent = {
  toolCallId: string;
  toolName: string;
  input: Record<string, unknown>;
  content: Content[];
  details: unknown;
  isError: boolean;
  /** The agent that made the call, if a child agent did. */
  agentId?: string | null | undefined;
};

/** The answer to one tool call. */
export type ToolResultMessage = {
  id?: string | null | undefined;
  toolCallId: string;
  toolName: string;
  content: Content[];
  details?: unknown;
  isError: boolean;
  terminate?: boolean | undefined;
  timestamp: number;
};

/** Replaces the fields that it has. A handler may also return anything that a tool may, which replaces the content. */
export type ToolResultPatch = {
  content?: Content[] | null | undefined;
  details?: unknown;
  isError?: boolean | null | undefined;
  terminate?: boolean | null | undefined;
};

/** A tool as the model sees it. */
export type ToolSpec = {
  name: string;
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
  cacheRead: number;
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
  cacheRead: number;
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
  content: Content[];
  timestamp: number;
};

/** What a prompt does to calls that wait. */
export type WhenWaiting = "deny" | "hold";
