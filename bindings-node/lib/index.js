// `npm run bundle` joins these files into ../index.js. Resolving them one by one costs Node 10 ms and 6 MiB.

exports.image = require("./helpers.js").image;
exports.MidrunError = require("./errors.js").MidrunError;
exports.ScriptedModel = require("./models.js").ScriptedModel;
exports.Session = require("./session.js").Session;
exports.Supervisor = require("./supervisor.js").Supervisor;
exports.textDelta = require("./helpers.js").textDelta;
exports.tool = require("./helpers.js").tool;
