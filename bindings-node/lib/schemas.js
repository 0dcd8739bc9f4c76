// JSON Schemas, which the core checks, and Standard Schemas, which then also validate and transform.

/** @import { Schema, StandardSchema } from "../index.js" */
const { MidrunError, messageOf } = require("./errors.js");

/** @type {WeakMap<StandardSchema, object>} Many sessions tend to share their tools. */
const converted = new WeakMap();

/**
 * @param {unknown} schema
 * @returns {schema is StandardSchema}
 */
function isStandard(schema) {
  return Object(schema)["~standard"] !== undefined;
}

/**
 * @param {unknown} schema
 * @param {string} what Names the schema in an error.
 */
function toJsonSchema(schema, what) {
  if (!isStandard(schema)) return schema;
  if (!converted.has(schema)) converted.set(schema, convert(schema, what));
  return converted.get(schema);
}

/**
 * @param {StandardSchema} schema
 * @param {string} what
 */
function convert({ "~standard": { jsonSchema } }, what) {
  if (!jsonSchema) {
    const why = "this Standard Schema cannot give a JSON Schema; use one that can, such as zod 4.2 or later";
    throw new MidrunError("invalid_options", `${what}: ${why}`);
  }
  try {
    // The model writes the schema's input. The dialect is the core's default, so naming it would only cost tokens.
    return { ...jsonSchema.input({ target: "draft-2020-12" }), $schema: undefined };
  } catch (cause) {
    throw new MidrunError("invalid_options", `${what}: ${messageOf(cause)}`, { cause });
  }
}

/**
 * Gives the transformed value, or throws a message for the model.
 * @param {StandardSchema} schema
 * @param {unknown} value
 */
async function validate(schema, value) {
  const result = await schema["~standard"].validate(value);
  if (!result.issues) return result.value;
  const issues = result.issues.map(({ message, path = [] }) => {
    const place = path.map((step) => String(typeof step === "object" ? step.key : step)).join(".");
    return place ? `${place}: ${message}` : message;
  });
  throw new Error(`Invalid arguments: ${issues.join("; ")}`);
}

/** The `output` of one prompt. */
class Output {
  #schema;
  /** @type {Map<string, unknown>} The transformed values, by the JSON that each was made from. */
  #accepted = new Map();

  /** @param {Schema} schema */
  constructor(schema) {
    this.#schema = schema;
  }

  /** @param {import("./handle.js").Lend} lend */
  describe(lend) {
    const schema = this.#schema;
    if (!isStandard(schema)) return { schema };
    const callback = lend(async (value) => {
      this.#accepted.set(JSON.stringify(value), await validate(schema, value));
    });
    return { schema: toJsonSchema(schema, "output"), callback };
  }

  /** @param {unknown} value The one that the core chose. */
  async transformed(value) {
    if (!isStandard(this.#schema)) return value;
    const json = JSON.stringify(value);
    return this.#accepted.has(json) ? this.#accepted.get(json) : validate(this.#schema, value);
  }
}

module.exports = { isStandard, Output, toJsonSchema, validate };
