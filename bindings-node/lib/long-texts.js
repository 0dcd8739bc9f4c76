// Long texts cross the bridge beside the JSON, which would take many times longer to escape and parse them.

/** @import { Aside, Json, Parcel } from "../types/native.js" */
const { longestText, toJson } = require("./json.js");

const LONG_TEXT = 1024;
/** The first code units of what stands for a text that the table keeps, and for one that comes only once. */
const [KEPT, PASSING] = [0xdc00, 0xdc01];

/**
 * As `toJson`, with the long texts taken out.
 * @param {object} value
 * @param {string} what
 * @returns {[json: string, aside?: Aside]}
 */
function pack(value, what) {
  const longest = longestText(value, 0);
  if (longest < LONG_TEXT) return [JSON.stringify(value)];
  if (longest === Infinity) return [toJson(value, what)];
  /** @type {Aside} */
  const aside = [];
  return [JSON.stringify(withoutLongTexts(value, aside, [])), aside];
}

/**
 * @param {any} value It is copied where it changes.
 * @param {Aside} aside
 * @param {(string | number)[]} path
 * @returns {any}
 */
function withoutLongTexts(value, aside, path) {
  if (typeof value === "string" && value.length >= LONG_TEXT) {
    aside.push([path.map(pointerStep).join(""), value]);
    return "";
  }
  if (typeof value !== "object" || value === null) return value;
  const isList = Array.isArray(value);
  /** @type {any} */
  let copy;
  for (const key of isList ? value.keys() : Object.keys(value)) {
    const [field, before] = [/** @type {any} */ (value)[key], aside.length];
    path.push(key);
    const short = withoutLongTexts(field, aside, path);
    path.pop();
    if (aside.length === before) continue;
    copy ??= isList ? [...value] : { ...value };
    copy[key] = short;
  }
  return copy ?? value;
}

/** @param {string | number} step */
function pointerStep(step) {
  return `/${String(step).replaceAll("~", "~0").replaceAll("/", "~1")}`;
}

/** The long texts that one bridge's parcels may name. */
class LongTexts {
  /** @type {Record<number, string>} The addon adds to it. */
  table = {};

  /** @param {string} json */
  unpack(json) {
    /** @type {Parcel} */
    const [value, hasTexts, forgets] = JSON.parse(json);
    if (hasTexts) this.#restore(value);
    if (forgets) this.table = {};
    return value;
  }

  /** @param {Json} holder */
  #restore(holder) {
    for (const key of Array.isArray(holder) ? holder.keys() : Object.keys(holder)) {
      const value = holder[key];
      if (typeof value === "object" && value !== null) this.#restore(value);
      const mark = typeof value === "string" && value.charCodeAt(0);
      if (mark !== KEPT && mark !== PASSING) continue;
      const number = Number(value.slice(1));
      holder[key] = this.table[number];
      if (mark === PASSING) delete this.table[number];
    }
  }
}

module.exports = { LongTexts, pack };
