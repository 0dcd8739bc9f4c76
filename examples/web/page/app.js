// Events change `state`, `render` draws it, and the controls send commands.

import { connect, conversation, recall, remember, request, unanswered } from "./connection.js";
import * as view from "./view.js";

const { $, actions, button, element, fill, label, text } = view;

const LIST_REFRESH_MS = 3000;
const TOO_LATE = {
  edit_queued: "That message had already left the queue. Your edit is below, to send as a new message.",
  withdraw_queued: "That message had already left the queue.",
  move_queued: "That message had already left the queue.",
  interrupt: "Your stop arrived after newer work had begun, so nothing was stopped.",
  resolve_call: "That call had already been answered.",
  stop_call: "That call had already ended.",
  continue: "There was nothing to continue.",
};
const TOO_LATE_CODES = ["not_queued", "not_waiting", "not_running", "nothing_to_do", "busy"];

/** A snapshot, which the events keep up to date. `activity` names work that has nothing else to show. */
let state = {
  messages: [],
  runningTools: [],
  pendingCalls: [],
  queue: { steering: [], steeringIds: [], followUp: [], followUpIds: [] },
  offline: "Connecting",
};

const without = (calls, { toolCallId }) => calls.filter((call) => call.toolCallId !== toolCallId);
const update = (changes) => Object.assign(state, changes);

const handlers = {
  about: (record) => view.setText($("about"), record.text),
  disconnected: () => update({ offline: "Reconnecting" }),

  // It starts each connection and follows each gap. It replaces all that is shown, so nothing appears twice.
  snapshot(snapshot) {
    state = snapshot;
    showReply(snapshot.partial);
    listConversations();
  },

  agent_start: () => update({ isStreaming: true, activity: "" }),
  auto_retry_start: ({ attempt, maxAttempts }) => update({ activity: `Retry ${attempt} of ${maxAttempts}` }),
  compaction_start: () => update({ activity: "Summarizing" }),
  compaction_end: () => update({ activity: "" }),
  agent_settled({ error, pendingCalls }) {
    update({ isStreaming: false, pendingCalls });
    if (error && error.message !== state.messages.at(-1)?.errorMessage) complain(error.message);
    listConversations();
  },

  message_start: ({ message }) => message.role === "assistant" && showReply(message),
  message_end({ message }) {
    if (message.role === "assistant") showReply(null);
    if (message.role === "user") listConversations();
    state.messages.push(message);
  },

  tool_execution_start: (call) => update({ runningTools: [...without(state.runningTools, call), call] }),
  tool_execution_end: (call) => update({ runningTools: without(state.runningTools, call) }),
  tool_execution_detached({ toolCallId }) {
    for (const call of state.runningTools) if (call.toolCallId === toolCallId) call.detached = true;
  },
  tool_call_waiting: (call) => state.pendingCalls.push(call),
  tool_call_resolved: (call) => update({ pendingCalls: without(state.pendingCalls, call) }),
  queue_update: (queue) => update({ queue }),

  response({ command, success, data, error, code }) {
    if (!success) {
      complain((TOO_LATE_CODES.includes(code) && TOO_LATE[command.type]) || error);
      giveBack([command.message]);
    } else if (command.type === "withdraw_queued") {
      giveBack([data.text]);
    } else if (command.type === "interrupt") {
      giveBack([...data.steering, ...data.followUp]);
    }
  },
};

function listen(record) {
  const piece = record.assistantMessageEvent;
  if (piece?.type === "text_delta") $("reply").querySelector(".text").append(piece.delta);
  if (!handlers[record.type]) return;
  handlers[record.type](record);
  render();
}

// Drawing

const unsent = () => [...unanswered.values()].filter(({ type }) => type === "prompt");
const isBusy = () => state.isStreaming || state.pendingCalls.length > 0;
const complain = (words) => view.setText($("problem"), words);
const showReply = (message) => $("reply").replaceChildren(...(message ? [view.messageRow(message)] : []));

function render() {
  const { messages, runningTools, pendingCalls, queue } = state;
  const queued = [
    ...queue.steering.map((words, at) => ["Steer", queue.steeringIds[at], words]),
    ...queue.followUp.map((words, at) => ["Follow-up", queue.followUpIds[at], words]),
  ];
  fill($("transcript"), messages.filter(view.isShown), transcriptRow, ({ id }) => id);
  fill($("tools"), runningTools, runningRow, ({ toolCallId, detached }) => `${toolCallId} ${!detached}`);
  fill($("approvals"), pendingCalls, approvalRow, ({ toolCallId }) => toolCallId);
  fill($("queue"), queued, queuedRow);
  fill($("unsent"), unsent(), unsentRow, ({ id }) => id);

  const [words, tone] = status();
  view.setText($("status"), words);
  $("status").className = tone;
  $("welcome").hidden = messages.length > 0 || Boolean(state.offline);
  $("delete").hidden = messages.length === 0;
  $("stop").hidden = !isBusy();
  $("continue").hidden = isBusy() || (queued.length === 0 && messages.at(-1)?.stopReason !== "error");
}

function status() {
  if (state.offline) return [state.offline, "failed"];
  if (state.pendingCalls.length > 0) return ["Needs approval", "waiting"];
  return state.isStreaming ? [state.activity || "Working", "running"] : ["Idle", ""];
}

const transcriptRow = (message) => view.messageRow(message, argumentsOf);
const unsentRow = ({ message }) => element("li", { className: "row" }, label("Sending"), text(message));

function argumentsOf(toolCallId) {
  const isIt = ({ id }) => id === toolCallId;
  return state.messages.findLast(({ content }) => content?.some(isIt))?.content.find(isIt).arguments;
}

function runningRow({ toolCallId, toolName, args, detached }) {
  const call = view.foldedCall(label(detached ? "In background" : "Running", "running"), toolName, args);
  const stop = button("Stop call", "quiet", () => act({ type: "stop_call", toolCallId }));
  return element("li", { className: "card row" }, call, stop);
}

function approvalRow({ toolCallId, toolName, input }) {
  const answer = (approve) => () => act({ type: "resolve_call", toolCallId, answer: { approve } });
  return element(
    "li",
    { className: "card" },
    element("h2", {}, `Allow ${toolName}?`),
    view.block(JSON.stringify(input, null, 2)),
    actions(button("Deny", "", answer(false)), button("Approve", "primary", answer(true))),
  );
}

function queuedRow([kind, messageId, words]) {
  const controls = actions(
    button("Now", "quiet", () => act({ type: "move_queued", messageId, queue: "now" })),
    button("Edit", "quiet", () => edit(messageId, words)),
    button("Withdraw", "quiet", () => act({ type: "withdraw_queued", messageId })),
  );
  return element("li", { className: "row" }, label(kind), text(words), controls);
}

let listsAsked = 0;
let listShown = 0;

async function listConversations() {
  const mine = ++listsAsked;
  const listed = await fetch("/conversations")
    .then((response) => response.json())
    .catch(() => null);
  if (mine < listShown || !Array.isArray(listed)) return; // The status already shows a server that is away.
  listShown = mine;
  const entries = listed.map(({ id, metadata, status }) => ({ id, title: metadata.title || "Untitled", status }));
  fill($("conversations"), entries, conversationRow);
  const title = entries.find(({ id }) => id === conversation)?.title ?? "New conversation";
  view.setText($("title"), title);
  document.title = `${title} · midrun`;
}

function conversationRow({ id, title, status }) {
  const link = element(
    "a",
    { href: `/?${new URLSearchParams({ id })}`, ariaCurrent: id === conversation ? "page" : null },
    element("span", { className: "brief" }, title),
    label({ running: "Working", waiting: "Needs you" }[status] ?? "", status),
  );
  return element("li", {}, link);
}

// Controls

function act(command) {
  complain("");
  request(command);
  render();
  $("editor").focus();
}

function setDraft(draft) {
  $("editor").value = draft;
  remember("draft", draft);
}

/** Puts texts in the editor, ahead of any draft. */
function giveBack(texts) {
  if (texts.some(Boolean)) setDraft([...texts, $("editor").value].filter(Boolean).join("\n\n"));
}

/** It starts a run or joins that queue. The session takes a `messageId` once, however often it is sent. */
function send(streamingBehavior) {
  const message = $("editor").value;
  if (!message.trim()) return $("editor").focus();
  setDraft("");
  const first = state.messages.length === 0;
  act({ type: "prompt", message, streamingBehavior, messageId: crypto.randomUUID(), first });
  $("scroller").scrollTop = 0; // Its end, since it is reversed.
}

/** A stop may arrive late, so it names the messages whose work it is meant for. */
function stop() {
  if (state.messages.length === 0 && unsent().length === 0 && !isBusy()) return; // It would create the conversation.
  const latest = state.messages.findLast(({ role }) => role === "user");
  const seen = [latest?.id, ...state.queue.steeringIds, ...unsent().map(({ messageId }) => messageId)];
  act({ type: "interrupt", seen });
}

/** If the message leaves its queue meanwhile, the edit is refused, and its text comes back to the editor. */
function edit(messageId, words) {
  $("edited").value = words;
  $("edit").onsubmit = ({ submitter }) => {
    if (submitter === $("save")) act({ type: "edit_queued", messageId, message: $("edited").value });
  };
  $("edit").showModal();
}

$("new").href = `/?id=${crypto.randomUUID()}`;
$("send").onclick = () => send("steer");
$("now").onclick = () => send("now");
$("follow-up").onclick = () => send("followUp");
$("stop").onclick = stop;
$("continue").onclick = () => act({ type: "continue" });
$("delete").onclick = () => confirm("Delete this conversation for good?") && act({ type: "delete" });
$("edit").onclose = () => $("editor").focus();

giveBack([recall("draft")]);
$("editor").oninput = () => remember("draft", $("editor").value);
$("editor").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  // An Enter that is still held from Withdraw would send the text straight back.
  if (!event.repeat) send(event.altKey ? "followUp" : event.ctrlKey || event.metaKey ? "now" : "steer");
};
addEventListener("keydown", ({ key, isComposing, repeat }) => {
  if (key === "Escape" && !isComposing && !repeat && !document.querySelector(":modal, :popover-open")) stop();
});

// A button's row may be gone by the second half of a double click, which would then hit whatever took its place.
let beganOnButton = false;
function ignoreSecondClick(event) {
  if (event.detail === 1) beganOnButton = Boolean(event.target.closest("button"));
  if (event.detail < 2 || !beganOnButton) return;
  event.preventDefault();
  event.stopPropagation();
}
addEventListener("mousedown", ignoreSecondClick, true);
addEventListener("click", ignoreSecondClick, true);

// Closing the tab would lose text that is on its way, in either direction.
addEventListener("beforeunload", (event) => {
  const carriesText = ({ type }) => ["prompt", "edit_queued", "withdraw_queued", "interrupt"].includes(type);
  if ([...unanswered.values()].some(carriesText)) event.preventDefault();
});

setInterval(() => document.hidden || listConversations(), LIST_REFRESH_MS);
connect(listen);
render();
