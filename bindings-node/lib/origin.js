const { AsyncResource } = require("node:async_hooks");

/** Enough of a message to know it by. The core may have cut its end, or redacted its middle. */
const RECOGNIZABLE = 24;

/** Orders calls and throws, so that no call is given the cause of an earlier failure. */
let clock = 0;

/** The caller on whose behalf functions run: its async context, and what those functions leave for later. */
class Origin {
  context = new AsyncResource("midrun");
  /** @type {Map<string, { json: string, value: unknown }> | undefined} By call: the values that a gate was shown. */
  prepared;
  /** @type {{ message: string, cause: unknown, at: number } | undefined} */
  #failure;
  #madeAt = ++clock;

  /**
   * The core carries only the message of a throw, so what was thrown waits here for the error that it leads to.
   * @param {string} message
   * @param {unknown} cause
   */
  blame(message, cause) {
    this.#failure = { message, cause, at: ++clock };
  }

  /**
   * @param {string} message That of the error with which this caller's operation has failed.
   * @param {Origin} owner Knows of throws in work that this caller's message only joined.
   */
  causeOf(message, owner) {
    const failure = [this.#failure, owner.#failure].find(
      (thrown) =>
        thrown &&
        thrown.at > this.#madeAt &&
        [thrown.message.slice(0, RECOGNIZABLE), thrown.message.slice(-RECOGNIZABLE)].some((end) =>
          message.includes(end),
        ),
    );
    return failure && { cause: failure.cause };
  }
}

module.exports = { Origin };
