import { MidrunError } from "../index.mjs";

/**
 * @param {object} options
 * @param {readonly string[]} known
 */
export function refuseUnknown(options, known) {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) throw new MidrunError("invalid_options", `unknown option \`${unknown}\``);
}
