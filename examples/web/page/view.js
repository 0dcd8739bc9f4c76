// The page's pieces. All text enters them as text nodes, so markup in it is only shown.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const button = (name, className, onclick) => element("button", { type: "button", className, onclick }, name);
export const label = (words, tone = "") => element("span", { className: `label ${tone}` }, words);
export const text = (words) => element("div", { className: "text" }, words);
export const actions = (...buttons) => element("div", { className: "actions" }, ...buttons);
export const block = (words) => element("pre", { tabIndex: 0 }, words);

/** Changes a text only if it differs, since a screen reader announces each change. */
export function setText(node, words) {
  if (node.textContent !== words) node.textContent = words;
}

/** Makes a list show these items. The row of an item that stays is left alone, and so keeps its focus and its folds. */
export function fill(list, items, draw, keyOf = JSON.stringify) {
  const keys = items.map((item) => keyOf(item));
  const rows = new Map([...list.children].map((row) => [row.key, row]));
  const wanted = new Set(keys);
  for (const row of [...list.children]) if (!wanted.has(row.key)) row.remove();
  let next = list.firstElementChild;
  for (const [at, key] of keys.entries()) {
    const row = rows.get(key) ?? Object.assign(draw(items[at]), { key });
    if (row === next) next = next.nextElementSibling;
    else list.insertBefore(row, next);
  }
}

/** One line, which opens to show the blocks. */
function fold(mark, line, ...blocks) {
  const summary = element("summary", {}, mark, element("code", { className: "brief" }, line.slice(0, 200)));
  return element("details", {}, summary, ...blocks.map(block));
}

export function foldedCall(mark, name, args = {}, ...output) {
  return fold(mark, `${name} ${JSON.stringify(args)}`, JSON.stringify(args, null, 2), ...output);
}

export const textOf = ({ content = [] }) => content.map((part) => part.text ?? "").join("");

function ending({ stopReason, cutBySteer, errorMessage }) {
  if (stopReason === "error") return label(`Failed: ${errorMessage}`, "failed");
  if (stopReason === "length") return label("Cut off: the reply reached its length limit", "waiting");
  if (stopReason === "aborted") return label(cutBySteer ? "Cut short by your message" : "Stopped");
  return label("");
}

/** A reply with only calls has no row, since each call gets its own. */
export const isShown = (message) => message.role !== "assistant" || message.stopReason !== "toolUse" || textOf(message);

/** `argumentsOf` finds the arguments of a call by its id. */
export function messageRow(message, argumentsOf) {
  const { role, customType, details, summary } = message;
  if (role === "user" || role === "assistant") {
    const speaker = element("span", { className: "speaker" }, role === "user" ? "You:" : "Agent:");
    return element("li", { className: role }, speaker, text(textOf(message)), ending(message));
  }
  const card = (content) => element("li", { className: "card" }, content);
  if (role !== "toolResult" && customType !== "tool_result") {
    const words = summary ?? textOf(message);
    return card(fold(label(summary ? "Summary" : "Note"), words, words));
  }
  const { toolCallId, toolName, isError } = role === "toolResult" ? message : details;
  const mark = isError ? label("Error", "failed") : label(details?.detached ? "Sent to background" : "Done");
  return card(foldedCall(mark, toolName, argumentsOf(toolCallId), textOf(message)));
}
