const { isPlain } = require("./json.js");

/** @type {boolean | undefined} */
let isMainThread;

/**
 * `process.env`, if the core cannot see it: a worker has its own, and a test runner may put a copy in its place.
 * @returns {Record<string, string> | undefined}
 */
exports.ownEnvironment = () => {
  isMainThread ??= require("node:worker_threads").isMainThread;
  if (isMainThread && !isPlain(process.env)) return undefined;
  const variables = Object.entries(process.env).filter(([, value]) => value !== undefined);
  return Object.fromEntries(variables.map(([name, value]) => [name, String(value)]));
};
