// The hooks that `midrun/otel` fills. Until it does, nothing of OpenTelemetry is loaded.

/** @import { Recorder } from "../types/spans.js" */

/** @type {{ recorder?: Recorder | undefined }} */
exports.telemetry = {};
