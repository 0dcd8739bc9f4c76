const { MidrunError } = require("./lib/errors.js");
const { image, textDelta, tool } = require("./lib/helpers.js");
const { ScriptedModel } = require("./lib/models.js");
const { Session } = require("./lib/session.js");
const { Supervisor } = require("./lib/supervisor.js");

module.exports = { image, MidrunError, ScriptedModel, Session, Supervisor, textDelta, tool };
