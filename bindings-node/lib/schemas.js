// JSON Schemas, which the core checks, and Standard Schemas, which validate and transform by themselves.

/** @import { Schema, StandardSchema } from "../index.js" */
/** @import { Lend } from "./handle.js" */
const { isThenable, MidrunError, messageOf } = require("./errors.js");
const { toJson } = require("./json.js");

/** @type {WeakMap<StandardSchema, string>} Many sessions tend to share their schemas. */
const converted = new WeakMap();

/**
 * @param {any} schema
 * @returns {schema is StandardSchema}
 */
function isStandard(schema) {
  return schema?.["~standard"] !== undefined;
}

/**
 * The text of its JSON Schema.
 * @param {unknown} schema
 * @param {string} what Names the schema in an error.
 */
function schemaJson(schema, what) {
  if (!isStandard(schema)) return toJson(schema, `${what}: parameters`);
  const json = converted.get(schema) ?? convert(schema, what);
  converted.set(schema, json);
  return json;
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
    const { $schema, ...described } = jsonSchema.input({ target: "draft-2020-12" });
    return JSON.stringify(String($schema).includes("2020-12") ? described : { $schema, ...described });
  } catch (cause) {
    throw new MidrunError("invalid_options", `${what}: ${messageOf(cause)}`, { cause });
  }
}

/**
 * Gives the transformed value, or a promise of it. What it throws has a message for the model.
 * @param {StandardSchema} schema
 * @param {unknown} value
 * @param {new (message: string) => Error} Failure
 * @returns {unknown}
 */
function validate(schema, value, Failure = Error) {
  /** @param {Awaited<ReturnType<StandardSchema["~standard"]["validate"]>>} result */
  const read = (result) => {
    if (!result.issues) return result.value;
    const issues = result.issues.map(({ message, path = [] }) => {
      const place = path.map((step) => String(typeof step === "object" ? step.key : step)).join(".");
      return place ? `${place}: ${message}` : message;
    });
    throw new Failure(`Invalid arguments: ${issues.join("; ")}`);
  };
  const result = schema["~standard"].validate(value);
  return isThenable(result) ? Promise.resolve(result).then(read) : read(result);
}

/** The `output` values of a session or an agent. The core keeps the model's JSON, and this what a schema made of it. */
class Outputs {
  /** @type {{ schema: StandardSchema, json: string, value: unknown } | undefined} */
  #accepted;

  /**
   * @param {Schema | undefined} schema
   * @param {number | undefined} retries
   * @param {Lend} [lend] Without it no function can be passed, so the JSON Schema is the judge.
   */
  describe(schema, retries, lend) {
    if (schema == null && retries != null) throw new MidrunError("invalid_options", "outputRetries needs an output");
    if (!isStandard(schema)) return schema == null ? undefined : { schema, retries };
    const described = { schema: JSON.parse(schemaJson(schema, "output")), retries };
    if (!lend) return described;
    const callback = lend(async (value) => {
      this.#accepted = { schema, json: JSON.stringify(value), value: await validate(schema, value) };
    });
    return { ...described, callback, judgesArguments: true };
  }

  /**
   * Puts the transformed value in an outcome or a record.
   * @template {{ output?: unknown }} T
   * @param {T} result
   * @param {Schema} [schema] Without one, the work has gone on from an earlier call, under that call's schema.
   */
  async transform(result, schema) {
    if (!("output" in result)) return result;
    const accepted = this.#accepted;
    const isKnown = accepted && accepted.schema === (schema ?? accepted.schema);
    if (isKnown && accepted.json === JSON.stringify(result.output)) return { ...result, output: accepted.value };
    try {
      return isStandard(schema) ? { ...result, output: await validate(schema, result.output) } : result;
    } catch (cause) {
      const outcome = "stopReason" in result ? /** @type {any} */ (result) : undefined;
      throw new MidrunError("invalid_output", `the output does not fit: ${messageOf(cause)}`, { cause, outcome });
    }
  }
}

module.exports = { isStandard, Outputs, schemaJson, validate };
