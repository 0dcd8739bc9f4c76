// A program's tool, as the core takes it and as it is run.

/** @import * as api from "../index.js" */
/** @import { Lend } from "./handle.js" */
/** @import { Invocation } from "./invocation.js" */
/** @import { Definition } from "./tool-definitions.js" */
const { checkFunction } = require("./checks.js");
const { isThenable, MidrunError } = require("./errors.js");
const { InvalidArguments } = require("./invocation.js");
const { dataToJson, inheritedBy, isPlain, tagOf } = require("./json.js");
const { isStandard, validate } = require("./schemas.js");
const { define } = require("./tool-definitions.js");

const KEYS = "name description parameters execute needsApproval external idempotent sequential onSteer".split(" ");
/** Other libraries' names for these, and slips. Unlike its other fields, an instance cannot hold them as its own. */
const MISTAKEN_KEY =
  /^((input|args|parameters)_?schema|paramters|paramaters|(needs?|requires?)_?(approval|confirmation)|on_steer)$/i;
const INEXACT =
  "Invalid arguments: this tool cannot take an integer past 2^53. Send it as a string, if the schema allows.";

/** @type {WeakMap<api.Tool, Runner>} The sessions that have one tool share its runner. */
const runners = new WeakMap();

/**
 * @param {api.Tool} tool
 * @param {Lend} lend
 */
function describeTool(tool, lend) {
  if (typeof tool !== "object" || tool === null) throw new MidrunError("invalid_options", "a tool must be an object");
  const what = `tool "${tool.name ?? ""}"`;
  checkKeys(tool, what);
  const { parameters, needsApproval } = tool;
  if (!tool.external) checkFunction(tool.execute, `${what}: execute`);
  const runner = runnerOf(tool, define(tool, what), isStandard(parameters) ? parameters : undefined);
  return {
    definition: runner.definition.number,
    callback: lend(runner.serve),
    needsApproval:
      typeof needsApproval === "function"
        ? lend((args, invocation) => needsApproval.call(tool, shown(args, invocation), toolContext(invocation)))
        : needsApproval,
  };
}

/** @param {ConstructorParameters<typeof Runner>} parts */
function runnerOf(...[tool, definition, schema]) {
  const last = runners.get(tool);
  if (last?.definition === definition && last.schema === schema) return last;
  const runner = new Runner(tool, definition, schema);
  runners.set(tool, runner);
  return runner;
}

/**
 * @param {object} tool
 * @param {string} what
 */
function checkKeys(tool, what) {
  const isLiteral = isPlain(tool);
  const keys = isLiteral ? Object.keys(tool) : [...Object.keys(tool), ...inheritedBy(tool).map(([key]) => key)];
  const unknown = keys.find((key) => !KEYS.includes(key) && (isLiteral || MISTAKEN_KEY.test(key)));
  if (unknown === undefined) return;
  throw new MidrunError("invalid_options", `${what}: unknown key \`${unknown}\`; a tool has ${KEYS.join(", ")}`);
}

/** Serves the core's requests for one tool. */
class Runner {
  #tool;

  /**
   * @param {api.Tool} tool
   * @param {Definition} definition Lasts only while something holds it.
   * @param {api.StandardSchema | undefined} schema
   */
  constructor(tool, definition, schema) {
    this.#tool = tool;
    this.schema = schema;
    this.definition = definition;
  }

  /**
   * @param {unknown} args
   * @param {Invocation} invocation
   */
  serve = (args, invocation) => {
    const { inexact, prepare, toolCallId = "" } = invocation.item;
    if (inexact) throw new InvalidArguments(INEXACT);
    invocation.encode = dataToJson;
    if (!this.schema) return this.#execute(args, invocation);
    const [origin] = invocation.origins;
    const json = prepare || origin.prepared ? JSON.stringify([this.#tool.name, args]) : "";
    const kept = origin.prepared?.get(toolCallId);
    origin.prepared?.delete(toolCallId);
    // Validating again might give the tool another value than the gate saw, such as a new default.
    const valid = kept?.json === json ? kept.value : validate(this.schema, args, InvalidArguments);
    const next = (/** @type {unknown} */ value) => {
      if (!prepare) return this.#execute(value, invocation);
      origin.prepared ??= new Map();
      origin.prepared.set(toolCallId, { json, value });
      return value;
    };
    return valid instanceof Promise ? valid.then(next) : next(valid);
  };

  /**
   * @param {unknown} args
   * @param {Invocation} invocation
   */
  #execute(args, invocation) {
    // No call starts after an abort, which may have come while a refinement was awaited.
    if (invocation.isCancelled) throw new Error("Aborted before it started.");
    const result = this.#tool.execute?.(args, toolContext(invocation));
    if (!isThenable(result)) return unwind(result, invocation);
    return Promise.resolve(result).then((value) => unwind(value, invocation));
  }
}

/**
 * The values that the tool will get, of which the core has only the JSON.
 * @param {unknown} args
 * @param {Invocation} invocation
 */
function shown(args, { origins: [origin], item: { toolCallId = "" } }) {
  return origin.prepared?.get(toolCallId)?.value ?? args;
}

/**
 * @param {Invocation} invocation
 * @returns {api.ToolContext}
 */
function toolContext(invocation) {
  /** @type {api.ToolContext["update"]} */
  const update = (partialResult) => {
    const wanted = invocation.send(partialResult);
    return wanted instanceof Promise ? wanted.then(() => {}) : undefined;
  };
  const { toolCallId = "", sessionId = "", metadata = {} } = invocation.item;
  return Object.assign(invocation.callContext(), { toolCallId, sessionId, metadata, update });
}

/**
 * A generator's yields are progress. Its result is what it returns, or else its last yield.
 * @param {unknown} result
 * @param {Invocation} invocation
 */
function unwind(result, invocation) {
  if (typeof result !== "object" || result === null) return result;
  if (!(Symbol.asyncIterator in result) && tagOf(result) !== "Generator") return result;
  // A stream's values are pieces of one whole, of which the last alone would be a wrong result.
  if ("pipe" in result || "getReader" in result) throw new TypeError("the result cannot be a stream: read it first");
  /** @type {unknown} */
  let last;
  const keep = (/** @type {unknown} */ value) => {
    last = value;
    return value;
  };
  return invocation.relay(result, keep).then(({ done, value }) => {
    if (done && value !== undefined) return value;
    if (done && !invocation.isCancelled) return last;
    const progress = typeof last === "string" ? last : dataToJson(last, "the value");
    throw new Error(`Stopped before it finished. It last reported: ${progress}`);
  });
}

module.exports = { describeTool };
