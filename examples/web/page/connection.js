// The WebSocket to one conversation. It reconnects, and resends each command until there is a response.

const RECONNECT_MS = 500;
/** The server hangs up on a frame past 16 MiB, and the page would resend it for ever. */
const MAX_COMMAND_BYTES = 1 << 20;

export const conversation = new URLSearchParams(location.search).get("id");

/** Keeps a text for this tab and conversation, through a reload. */
export function remember(name, text) {
  try {
    sessionStorage.setItem(`${name} ${conversation}`, text);
  } catch {
    sessionStorage.removeItem(`${name} ${conversation}`); // The storage is full, and an older text would mislead.
  }
}

export const recall = (name) => sessionStorage.getItem(`${name} ${conversation}`);

/** The commands that have no response yet, by id. */
export const unanswered = new Map(JSON.parse(recall("unanswered")));

let socket;
let listener;

/** `listen` gets the events, each response with its `command`, and `{type: "disconnected"}`. */
export function connect(listen) {
  listener = listen;
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/session${location.search}`);
  socket.onopen = () => {
    for (const command of unanswered.values()) socket.send(JSON.stringify(command));
  };
  socket.onmessage = ({ data }) => receive(JSON.parse(data));
  socket.onclose = () => {
    listen({ type: "disconnected" });
    setTimeout(connect, RECONNECT_MS, listen);
  };
}

export function request(fields) {
  const command = { id: crypto.randomUUID(), ...fields };
  const frame = JSON.stringify(command);
  if (new Blob([frame]).size > MAX_COMMAND_BYTES) {
    return listener({ type: "response", command, success: false, error: "This page sends no message over 1 MiB." });
  }
  unanswered.set(command.id, command);
  remember("unanswered", JSON.stringify([...unanswered]));
  if (socket.readyState === WebSocket.OPEN) socket.send(frame);
}

function receive(record) {
  if (record.type !== "response") return listener(record);
  const command = unanswered.get(record.id);
  if (!unanswered.delete(record.id)) return;
  remember("unanswered", JSON.stringify([...unanswered]));
  listener({ ...record, command });
}
