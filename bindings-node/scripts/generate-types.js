// Writes types/wire.d.ts from the core's JSON Schema. With --check, it only fails if that file is stale.

const fs = require("node:fs");
const path = require("node:path");
const { parseArgs } = require("node:util");

/**
 * @typedef {object} Schema
 * @property {string} [$ref]
 * @property {string | string[]} [type]
 * @property {string} [description]
 * @property {unknown} [const]
 * @property {unknown[]} [enum]
 * @property {Schema[]} [oneOf]
 * @property {Schema[]} [anyOf]
 * @property {Schema[]} [allOf]
 * @property {Schema} [items]
 * @property {Record<string, Schema>} [properties]
 * @property {string[]} [required]
 * @property {Schema | boolean} [additionalProperties]
 */

/** @type {(text: string) => string} */
const indent = (text) => text.replace(/^(?=.)/gm, "  ");

/** @type {(type: string) => string} */
const grouped = (type) => (/^[\w"]+$|^\{[^}]*\}$/.test(type) ? type : `(${type})`);

/** @type {(schema: Schema) => string} */
const comment = ({ description }) =>
  description ? `/** ${description.replaceAll("*/", "*\\/").replace(/\s+/g, " ")} */\n` : "";

/** @type {(schema: Schema) => string} */
function objectType({ properties, required = [], additionalProperties: values }) {
  if (!properties) return `Record<string, ${typeof values === "object" ? typeOf(values) : "unknown"}>`;
  const fields = Object.entries(properties).map(([name, field]) => {
    const key = /^\w+$/.test(name) ? name : JSON.stringify(name);
    const type = required.includes(name) ? `: ${typeOf(field)}` : `?: ${typeOf(field)} | undefined`;
    return `${comment(field)}${key}${type.replace(/^\?: unknown \| undefined$/, "?: unknown")};\n`;
  });
  return `{\n${indent(fields.join(""))}}`;
}

/** @type {(type: string, schema: Schema) => string} */
function basicType(type, schema) {
  if (type === "object") return objectType(schema);
  if (type === "array") return `${grouped(typeOf(schema.items ?? {}))}[]`;
  return type === "integer" ? "number" : type;
}

/** @type {(schema: Schema) => string} */
function typeOf(schema) {
  const literals = schema.const === undefined ? schema.enum : [schema.const];
  if (literals) return literals.map((value) => JSON.stringify(value)).join(" | ");
  const parts = [
    schema.$ref?.replace("#/$defs/", ""),
    [schema.type ?? []]
      .flat()
      .map((type) => basicType(type, schema))
      .join(" | "),
    (schema.oneOf ?? schema.anyOf)?.map(typeOf).join(" | "),
    ...(schema.allOf ?? []).map(typeOf),
  ].flatMap((part) => part || []);
  return parts.length > 1 ? parts.map(grouped).join(" & ") : (parts[0] ?? "unknown");
}

const source = path.join(__dirname, "../../schema/midrun.schema.json");
const target = path.join(__dirname, "../types/wire.d.ts");
const definitions = Object.entries(JSON.parse(fs.readFileSync(source, "utf8")).$defs);
const text = [
  "// Generated from schema/midrun.schema.json by `npm run generate`. Do not edit.\n",
  ...definitions.map(([name, schema]) => `${comment(schema)}export type ${name} = ${typeOf(schema)};\n`),
].join("\n");

if (!parseArgs({ options: { check: { type: "boolean" } } }).values.check) {
  fs.writeFileSync(target, text);
} else if (fs.readFileSync(target, "utf8") !== text) {
  console.error(`${target} is stale: run npm run generate`);
  process.exitCode = 1;
}
