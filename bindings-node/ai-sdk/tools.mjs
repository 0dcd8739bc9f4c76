/** @import { JSONSchema7 } from "@ai-sdk/provider" */
/** @import { Schema } from "ai" */
/** @import { Content, StandardSchema, Tool, ToolContext } from "../index.js" */
/** @import * as api from "./index.mjs" */
import { asSchema } from "ai";
import { MidrunError } from "../index.mjs";
import { dataToJson } from "../lib/json.js";
import { refuseUnknown } from "./unknown.mjs";

/** @typedef {import("ai").Tool} SdkTool */
/** @typedef {Awaited<ReturnType<NonNullable<SdkTool["toModelOutput"]>>>} ModelOutput */

/** @type {WeakMap<object, Schema>} A server converts the same schemas for each session. */
const converted = new WeakMap();

/** @type {typeof api.fromTools} */
export function fromTools(tools, options = {}) {
  refuseUnknown(options, ["toolsContext"]);
  if (typeof tools !== "object" || tools === null || Symbol.iterator in tools || tools instanceof Promise) {
    throw new MidrunError("invalid_options", "fromTools takes an object that has each tool under its name");
  }
  const all = Object.entries(tools).map(([name, tool]) => {
    if (tool.type === "provider") {
      throw new MidrunError("invalid_options", `tool "${name}" is defined by its provider, and midrun cannot offer it`);
    }
    const schema = schemaOf(tool);
    const make = (/** @type {JSONSchema7} */ json) =>
      fromTool(name, tool, toParameters(schema, json), options.toolsContext?.[name]);
    const json = schema.jsonSchema;
    return "then" in json ? Promise.resolve(json).then(make) : make(json);
  });
  return /** @type {Tool[]} */ (all.some((tool) => tool instanceof Promise) ? Promise.all(all) : all);
}

/** @param {SdkTool} tool */
function schemaOf({ inputSchema }) {
  if (!inputSchema) return asSchema(undefined);
  if (!converted.has(inputSchema)) converted.set(inputSchema, asSchema(inputSchema));
  return /** @type {Schema} */ (converted.get(inputSchema));
}

/**
 * A schema that cannot validate is left to midrun's own check.
 * @param {Schema} schema
 * @param {JSONSchema7} json
 */
function toParameters(schema, json) {
  const { validate } = schema;
  if (!validate) return json;
  /** @type {StandardSchema["~standard"]} */
  const standard = {
    jsonSchema: { input: () => ({ ...json }) },
    async validate(value) {
      const result = await validate(value);
      return result.success ? { value: result.value } : { issues: issuesOf(result.error) };
    },
  };
  return { "~standard": standard };
}

/** @param {any} error */
function issuesOf(error) {
  return [error?.issues, error?.cause].find(Array.isArray) ?? [{ message: String(error?.message ?? error) }];
}

/**
 * @param {string} name
 * @param {SdkTool} tool
 * @param {object} parameters
 * @param {unknown} context
 * @returns {Tool}
 */
function fromTool(name, tool, parameters, context) {
  const { description, inputExamples, needsApproval, execute } = tool;
  const examples = inputExamples?.map(({ input }) => `Example input: ${JSON.stringify(input)}`) ?? [];
  /** @param {ToolContext} call */
  const optionsFor = async ({ toolCallId, signal }) => {
    const checked = tool.contextSchema && (await asSchema(tool.contextSchema).validate?.(context));
    if (checked?.success === false) throw new Error(`the tool's context is invalid: ${checked.error.message}`);
    return { toolCallId, messages: [], abortSignal: signal, context: checked ? checked.value : context };
  };
  return {
    name,
    description: [typeof description === "function" ? description({ context }) : description, ...examples]
      .filter(Boolean)
      .join("\n"),
    parameters,
    external: execute == null,
    idempotent: tool.replay === "safe",
    needsApproval:
      typeof needsApproval === "function"
        ? async (input, call) => needsApproval(input, await optionsFor(call))
        : needsApproval,
    async execute(input, call) {
      const options = await optionsFor(call);
      await tool.onInputStart?.(options);
      await tool.onInputDelta?.({ ...options, inputTextDelta: dataToJson(input, "input") });
      await tool.onInputAvailable?.({ ...options, input });
      const output = await lastOf(await execute?.call(tool, input, options), call);
      if (!tool.toModelOutput) return toResult(output);
      const shaped = await tool.toModelOutput({ toolCallId: call.toolCallId, input, output });
      return { ...fromModelOutput(shaped), details: { uiOutput: output } };
    },
  };
}

/**
 * Each value of an async iterable is progress, and the last is the result.
 * @param {any} output
 * @param {ToolContext} call
 */
async function lastOf(output, { update, signal }) {
  if (typeof output?.[Symbol.asyncIterator] !== "function") return output;
  let last;
  for await (last of output) {
    signal.throwIfAborted();
    await update(toResult(last));
  }
  signal.throwIfAborted();
  return last;
}

/**
 * To the SDK an output is only ever data, even if it looks like one of midrun's results.
 * @param {unknown} output
 */
function toResult(output) {
  const isScalar = typeof output === "number" || typeof output === "boolean" || output == null;
  return { content: [text(output)], details: isScalar ? { uiOutput: output ?? null } : undefined };
}

/**
 * @param {unknown} value
 * @returns {Content}
 */
function text(value) {
  return { type: "text", text: typeof value === "string" ? value : dataToJson(value, "result") };
}

/**
 * @param {ModelOutput} output
 * @returns {{ content: Content[], isError: boolean }}
 */
function fromModelOutput(output) {
  if (output.type === "content") return { content: output.value.map(fromPart), isError: false };
  if (output.type === "execution-denied") return { content: [text(output.reason ?? "Denied.")], isError: true };
  return { content: [text(output.value)], isError: output.type.startsWith("error") };
}

/**
 * @param {Extract<ModelOutput, { type: "content" }>["value"][number]} part
 * @returns {Content}
 */
function fromPart(part) {
  if (part.type === "text") return text(part.text);
  /** @type {any} The SDK still takes the older parts, whose `data` is bare base64. */
  const { data, mediaType: mimeType, filename: name } = part;
  if (data?.type === "text") return text(data.text);
  const bytes = typeof data === "string" ? data : data?.data;
  if (bytes === undefined) throw new Error(`toModelOutput gave a ${part.type} part that does not hold its own data`);
  const file = { data: typeof bytes === "string" ? bytes : Buffer.from(bytes).toString("base64"), mimeType };
  return mimeType.startsWith("image/") ? { type: "image", ...file } : { type: "document", ...file, name };
}
