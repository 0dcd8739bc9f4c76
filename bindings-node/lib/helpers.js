/** @import * as api from "../index.js" */

/** @type {typeof api.textDelta} */
exports.textDelta = (event) =>
  event.type === "message_update" && event.assistantMessageEvent.type === "text_delta"
    ? event.assistantMessageEvent.delta
    : "";

/** @type {typeof api.tool} */
exports.tool = (definition) => definition;

/** @type {typeof api.image} */
exports.image = (bytes, mimeType) => ({ type: "image", data: Buffer.from(bytes).toString("base64"), mimeType });

/** @type {typeof api.document} */
exports.document = (bytes, mimeType, name) => {
  return { type: "document", data: Buffer.from(bytes).toString("base64"), mimeType, ...(name && { name }) };
};
