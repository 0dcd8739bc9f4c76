// JSON that says exactly what a value holds, or an error. `JSON.stringify` alone drops or changes much without a word.

/** Past the core's limit, so that only a value which contains itself comes this far. */
const MAX_DEPTH = 200;

/**
 * For what midrun is to act on: options, operations and answers. Getters count as fields, and a function is an error.
 * @param {unknown} value
 * @param {string} what Names the value in an error.
 */
function toJson(value, what) {
  return isData(value) ? (JSON.stringify(value) ?? "null") : write(value, what, 0, true);
}

/**
 * For what a tool gives, where an object's methods are no part of its data.
 * @param {unknown} value
 * @param {string} what
 */
function dataToJson(value, what) {
  return isData(value) ? (JSON.stringify(value) ?? "null") : write(value, what, 0, false);
}

/**
 * An object literal, of this realm or another.
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
function isPlain(value) {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null) return true;
  return Object.getPrototypeOf(prototype) === null && Object.hasOwn(prototype, "isPrototypeOf");
}

/**
 * Whether `JSON.stringify` is exact for it, which is the usual case and much the quicker.
 * @param {unknown} value
 */
function isData(value) {
  return longestText(value, 0) < Infinity;
}

/**
 * The length of the longest string in it, or `Infinity` if it is no plain data.
 * @param {any} value
 * @param {number} depth
 * @returns {number}
 */
function longestText(value, depth) {
  if (typeof value === "string") return value.length;
  if (typeof value === "boolean" || value == null || Number.isFinite(value)) return 0;
  if (depth === MAX_DEPTH) return Infinity;
  let longest = 0;
  if (Array.isArray(value)) {
    for (let at = 0; at < value.length && longest < Infinity; at++) {
      longest = Math.max(longest, longestText(value[at], depth + 1));
    }
    return longest;
  }
  if (!isPlain(value)) return Infinity;
  for (const key in value) {
    if (longest < Infinity) longest = Math.max(longest, longestText(value[key], depth + 1));
  }
  return longest;
}

/**
 * @param {any} given
 * @param {string} path
 * @param {number} depth
 * @param {boolean} strict
 * @returns {string}
 */
function write(given, path, depth, strict) {
  if (depth === MAX_DEPTH) throw new TypeError(`${path.slice(0, 60)}… contains itself, or nests too deeply`);
  if (given instanceof Date && Number.isNaN(given.getTime())) throw new TypeError(`${path} is an invalid Date`);
  if (strict && given instanceof URL && given.protocol === "file:") {
    return JSON.stringify(require("node:url").fileURLToPath(given));
  }
  const value = typeof given === "object" && typeof given?.toJSON === "function" ? given.toJSON() : given;
  if (value instanceof String) return JSON.stringify(value);
  if (typeof value === "bigint") return String(value);
  if (typeof value === "function" || typeof value === "symbol")
    throw new TypeError(`${path} cannot be a ${typeof value}`);
  if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`${path} cannot be ${value}`);
  if (typeof value !== "object" || value === null) return JSON.stringify(value) ?? "null";
  if (Array.isArray(value) || tagOf(value) === "Set" || (ArrayBuffer.isView(value) && "length" in value)) {
    const items = Array.from(/** @type {Iterable<unknown>} */ (value));
    return `[${items.map((item, index) => write(item, `${path}[${index}]`, depth + 1, strict))}]`;
  }
  const fields = Object.entries(fieldsOf(value, path, strict))
    .filter(([, field]) => field !== undefined && (strict || typeof field !== "function"))
    .map(([key, field]) => `${JSON.stringify(key)}:${write(field, `${path}.${key}`, depth + 1, strict)}`);
  return `{${fields}}`;
}

/**
 * What an object holds, as a plain one: also the entries of a `Map` or `Headers`, and what a class's getters give.
 * @param {any} value
 * @param {string} what
 * @param {boolean} [withGetters] Without it, getters are read only if the object has nothing else to show.
 * @returns {Record<string, any>}
 */
function fieldsOf(value, what, withGetters = true) {
  if (isPlain(value)) return value;
  const tag = tagOf(value);
  if (tag === "Map" || tag === "Headers") return entriesOf(value, what);
  if (tag === "Error") return { name: value.name, message: value.message, ...value };
  const fields = { ...value };
  const isBare = Object.keys(fields).length === 0;
  if (isBare && tag !== "Object") throw new TypeError(`${what} cannot be a ${tag}`);
  if (!isBare && !withGetters) return fields;
  for (const [key, { get, enumerable, value: inherited }] of inheritedBy(value)) {
    if (get || (enumerable && typeof inherited !== "function")) fields[key] = value[key];
  }
  return fields;
}

/**
 * @param {Iterable<[unknown, unknown]>} entries
 * @param {string} what
 */
function entriesOf(entries, what) {
  const fields = Object.create(null);
  for (const [key, value] of entries) {
    const isText = typeof key === "string" || typeof key === "number" || typeof key === "bigint";
    if (!isText || String(key) in fields)
      throw new TypeError(`the keys of ${what} must be distinct strings or numbers`);
    fields[String(key)] = value;
  }
  return fields;
}

/**
 * The properties of an object's prototypes, up to the one that all objects have.
 * @param {object} value
 * @returns {[string, PropertyDescriptor][]}
 */
function inheritedBy(value) {
  const prototype = Object.getPrototypeOf(value);
  if (prototype === null || Object.hasOwn(prototype, "isPrototypeOf")) return [];
  return [...Object.entries(Object.getOwnPropertyDescriptors(prototype)), ...inheritedBy(prototype)];
}

/**
 * Such as `Map` or `AsyncGenerator`. Unlike `instanceof`, it holds across realms.
 * @param {unknown} value
 */
function tagOf(value) {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

module.exports = { dataToJson, fieldsOf, inheritedBy, isPlain, longestText, tagOf, toJson };
