const $ = (id) => document.getElementById(id);
const LABELS = { user: "You", assistant: "Agent", toolResult: "Result" };
const RECONNECT_MS = 500;
/** The server hangs up on a frame past 16 MiB, and the page would resend it for ever. */
const MAX_COMMAND_BYTES = 1 << 20;

let socket;
/** The row of the reply that is streaming. */
let reply;
/** The rows of the running tools, by call id. */
const tools = new Map();
/** The commands that have no response yet, by id. They are sent again, unchanged, on the next connection. */
const unanswered = new Map();

function connect() {
  socket = new WebSocket(`ws://${location.host}/session`);
  socket.onopen = () => {
    for (const command of unanswered.values()) socket.send(JSON.stringify(command));
  };
  socket.onmessage = ({ data }) => {
    const record = JSON.parse(data);
    handlers[record.type]?.(record);
  };
  socket.onclose = () => {
    $("status").textContent = "Reconnecting";
    setTimeout(connect, RECONNECT_MS);
  };
}

function request(fields) {
  const command = { id: crypto.randomUUID(), ...fields };
  const frame = JSON.stringify(command);
  unanswered.set(command.id, command);
  if (new Blob([frame]).size > MAX_COMMAND_BYTES) {
    return handlers.response({ id: command.id, success: false, error: "This page sends no message over 1 MiB." });
  }
  if (socket.readyState === WebSocket.OPEN) socket.send(frame);
  $("problem").textContent = "";
  showUnsent();
}

const handlers = {
  about: ({ text }) => $("about").replaceChildren(text),

  // Each connection starts with one. It replaces all that is shown, so nothing appears twice.
  snapshot({ messages, partial, runningTools, queue, isStreaming }) {
    for (const id of ["transcript", "tools"]) $(id).replaceChildren();
    tools.clear();
    reply = undefined;
    for (const message of messages) showMessage(message);
    if (partial) reply = showMessage(partial);
    for (const call of runningTools) handlers.tool_execution_start(call);
    handlers.queue_update(queue);
    $("status").textContent = isStreaming ? "Working" : "Idle";
  },

  agent_start: () => $("status").replaceChildren("Working"),
  auto_retry_start: ({ attempt, maxAttempts }) => $("status").replaceChildren(`Retry ${attempt} of ${maxAttempts}`),
  agent_settled({ error }) {
    $("status").textContent = "Idle";
    if (error) $("problem").textContent = error.message;
  },

  message_start({ message }) {
    if (message.role === "assistant") reply = addRow("transcript", LABELS.assistant, "");
  },
  message_update({ assistantMessageEvent: { type, delta } }) {
    if (type === "text_delta") reply.firstChild.append(delta);
  },
  message_end({ message }) {
    reply?.remove();
    reply = undefined;
    showMessage(message);
  },

  tool_execution_start({ toolCallId, toolName, args }) {
    tools.set(toolCallId, addRow("tools", "Running", `${toolName} ${JSON.stringify(args)}`));
  },
  tool_execution_end({ toolCallId }) {
    tools.get(toolCallId)?.remove();
    tools.delete(toolCallId);
  },

  queue_update({ steering, steeringIds, followUp, followUpIds }) {
    $("queue").replaceChildren();
    for (const [at, text] of steering.entries()) showQueued("Steering", steeringIds[at], text);
    for (const [at, text] of followUp.entries()) showQueued("Follow-up", followUpIds[at], text);
  },

  response({ id, success, data, error }) {
    const command = unanswered.get(id);
    if (!unanswered.delete(id)) return;
    showUnsent();
    if (!success) {
      $("problem").textContent = error;
      giveBack([command.message]);
    } else if (command.type === "withdraw_queued") {
      giveBack([data.text]);
    } else if (command.type === "interrupt") {
      giveBack([...data.steering, ...data.followUp]);
    }
  },
};

/** All text enters the page as text nodes, so markup in it is only shown. */
function addRow(list, label, text) {
  const row = $(list).appendChild(document.createElement("li"));
  row.dataset.label = label;
  row.appendChild(document.createElement("span")).textContent = text;
  return row;
}

function showMessage({ role, content = [], summary, stopReason, errorMessage }) {
  const text = summary ?? content.map((block) => block.text ?? "").join("");
  const ending = { aborted: " [stopped]", error: ` [failed: ${errorMessage}]` }[stopReason] ?? "";
  return addRow("transcript", LABELS[role] ?? "Note", text + ending);
}

function showQueued(label, messageId, text) {
  addRow("queue", label, text).append(
    button("Edit", () => edit(messageId, text)),
    button("Withdraw", () => request({ type: "withdraw_queued", messageId })),
  );
}

function showUnsent() {
  $("unsent").replaceChildren();
  for (const { type, message } of unanswered.values()) if (type === "prompt") addRow("unsent", "Sending", message);
}

function button(textContent, onclick) {
  return Object.assign(document.createElement("button"), { textContent, onclick });
}

/** Puts texts in the editor, ahead of any draft. */
function giveBack(texts) {
  $("editor").value = [...texts, $("editor").value].filter(Boolean).join("\n\n");
  $("editor").focus();
}

/** If the message leaves its queue meanwhile, the edit is refused, and its text comes back to the editor. */
function edit(messageId, text) {
  $("edited").value = text;
  $("edit").onsubmit = ({ submitter }) => {
    if (submitter === $("save")) request({ type: "edit_queued", messageId, message: $("edited").value });
  };
  $("edit").showModal();
}

/** It starts a run or joins that queue. The session takes a `messageId` once, however often it is sent. */
function send(streamingBehavior) {
  const message = $("editor").value;
  if (!message.trim()) return;
  $("editor").value = "";
  $("editor").focus();
  request({ type: "prompt", message, streamingBehavior, messageId: crypto.randomUUID() });
}

$("send").onclick = () => send("steer");
$("follow-up").onclick = () => send("followUp");
$("stop").onclick = () => request({ type: "interrupt" });
$("editor").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send(event.altKey ? "followUp" : "steer");
};
addEventListener("keydown", ({ key, isComposing, repeat }) => {
  if (key === "Escape" && !isComposing && !repeat && !$("edit").open) $("stop").click();
});
addEventListener("beforeunload", (event) => {
  if (unanswered.size > 0) event.preventDefault();
});
connect();
