const { Bridge, ROOT } = require("./bridge.js");
const { telemetry } = require("./telemetry.js");

/** @type {import("../types/spans.js").Instrument} */
exports.instrument = (content, record) => {
  // The core makes spans for as long as this lives.
  const bridge = new Bridge();
  const stop = () => void bridge.call(ROOT, JSON.stringify({ type: "uninstrument" }));
  const { value } = bridge.call(ROOT, JSON.stringify({ type: "instrument", content }));
  try {
    telemetry.recorder = record(value);
  } catch (error) {
    stop();
    throw error;
  }
  return () => {
    telemetry.recorder = undefined;
    stop();
  };
};
