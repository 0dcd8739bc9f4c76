// `npm run bundle` joins these files into ../index.js. Resolving them one by one costs Node 10 ms and 6 MiB.

// A bundler that writes an ES module leaves no `__dirname`, and a `require` that fails with no word of the cure.
if (typeof __dirname === "undefined") {
  throw new Error("midrun loads a native addon, and cannot be bundled: mark midrun as external in your bundler.");
}

exports.document = require("./helpers.js").document;
exports.image = require("./helpers.js").image;
exports.MidrunError = require("./errors.js").MidrunError;
exports.models = require("./models.js").models;
exports.ScriptedModel = require("./models.js").ScriptedModel;
exports.Session = require("./session.js").Session;
exports.SessionStore = require("./store.js").SessionStore;
exports.Supervisor = require("./supervisor.js").Supervisor;
exports.textDelta = require("./helpers.js").textDelta;
exports.tool = require("./helpers.js").tool;

// For `midrun/otel`, which is not in the bundle.
Object.defineProperty(exports, Symbol.for("midrun.instrument"), { value: require("./instrument.js").instrument });
