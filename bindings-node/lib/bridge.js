// The host's side of the core's bridge: a table of functions, and the dispatch of what the outbox carries.

/** @import { Answer, Aside, Done, Envelope, Item, Json, Read, RequestItem } from "../types/native.js" */
/** @import { RecordedSpan, SpanItem } from "../types/spans.js" */
/** @import { Origin } from "./origin.js" */
const { setImmediate } = require("node:timers");
const { messageOf, report, reportRejection } = require("./errors.js");
const { Invocation, returned, THROWN } = require("./invocation.js");
const { LongTexts } = require("./long-texts.js");
const { telemetry } = require("./telemetry.js");
const { connect, setBusy } = require("./wakeups.js");

/**
 * Listeners, commands and input handlers get no invocation.
 * @typedef {(input: Json, invocation: Invocation) => unknown} HostFunction
 *
 * A function, with the origin that it runs in when the core names none. An origin alone has no `run`.
 * @typedef {{ run?: Function, origin: Origin }} Entry
 */

/** The target of the operations that open something, or that name a ticket or a callback. */
const ROOT = 0;
const LONG_BATCH_MS = 2;

class Bridge {
  #native = connect(this);
  #texts = new LongTexts();
  #lastEntry = 0;
  /** @type {Map<number, Entry>} */
  #entries = new Map();
  /** @type {Map<number, Invocation>} By request. */
  #invocations = new Map();
  /** @type {Map<number, (done: Done) => void>} By ticket, or by the target of an event stream: they are one series. */
  #waits = new Map();
  /** @type {Map<number, RecordedSpan> | undefined} */
  #spans;

  /**
   * @param {number} target
   * @param {string} operation
   * @param {Aside} [aside]
   * @returns {Envelope}
   */
  call(target, operation, aside) {
    const enclosing = Invocation.current();
    const within = enclosing.length > 0 ? enclosing.map((invocation) => invocation.item.request) : undefined;
    const texts = this.#texts;
    /** @type {Envelope} */
    const envelope = texts.unpack(this.#native.call(target, operation, aside, within, this.#runHere, texts.table));
    setBusy(this, envelope.busy);
    return envelope;
  }

  /** @param {number} target An event stream. */
  read(target) {
    /** @type {Read} */
    const [[, events], next] = this.#texts.unpack(this.#native.read(target, this.#texts.table));
    return { events: events.map(eventOf), next };
  }

  /**
   * Gives the number by which the core names the function or the origin.
   * @param {Entry} entry
   */
  remember(entry) {
    this.#entries.set(++this.#lastEntry, entry);
    return this.#lastEntry;
  }

  /** @param {number} number */
  forget(number) {
    return this.#entries.delete(number);
  }

  /**
   * @param {number} key A ticket, or the target of an event stream.
   * @returns {Promise<Done>}
   */
  waitFor(key) {
    return new Promise((resolve) => this.#waits.set(key, resolve));
  }

  /**
   * @param {number} key
   * @param {Done} [done]
   */
  endWait(key, done = {}) {
    this.#waits.get(key)?.(done);
    this.#waits.delete(key);
  }

  /** @param {number} start When this wake began, which may have served other bridges first. */
  dispatch(start) {
    /** @type {Item[]} */
    const items = this.#texts.unpack(this.#native.take(this.#texts.table));
    for (const item of items) this.#handle(item);
    // Node runs up to 1000 wakes in a row, so behind a slow listener timers and sockets would get no turn.
    if (Date.now() - start >= LONG_BATCH_MS) setImmediate(() => this.#finish());
    else this.#finish();
  }

  #finish() {
    setBusy(this, this.#native.finish());
  }

  /** @param {Item} item */
  #handle(item) {
    if (Array.isArray(item)) return this.#notify(item[0], item[1], item[2]);
    switch (item.kind) {
      case "request":
        return this.#start(item);
      case "span":
        return this.#takeSpanStep(item);
      case "writable":
        return this.#invocations.get(item.request)?.wakeSender(true);
      case "cancel":
        this.#invocations.get(item.request)?.cancel();
        return this.#invocations.delete(item.request);
      case "done":
        return this.endWait(item.ticket, item);
      case "readable":
        return this.endWait(item.target);
      case "release":
        for (const number of item.callbacks) this.forget(number);
    }
  }

  /**
   * @param {number[]} listeners They all belong to one session or supervisor.
   * @param {Json[]} events
   * @param {number} origin
   */
  #notify(listeners, events, origin) {
    const entries = this.#entries;
    const entry = entries.get(origin) ?? entries.get(listeners.find((listener) => entries.has(listener)) ?? 0);
    entry?.origin.context.runInAsyncScope(() => {
      for (const sent of events) {
        const event = eventOf(sent);
        for (const listener of listeners) {
          const run = entries.get(listener)?.run;
          try {
            reportRejection(run?.(event));
          } catch (error) {
            report(error);
          }
        }
      }
    });
  }

  /** @param {RequestItem} item */
  #start(item) {
    const { request } = item;
    if (!this.#native.begin(request)) return;
    const entry = this.#entries.get(item.callback);
    if (!entry) return this.#native.reply(request, THROWN, "its function has been released", this.#texts.table);
    const { origin } = this.#entries.get(item.origin ?? 0) ?? entry;
    const invocation = new Invocation(this.#native, this.#texts, item, [origin, entry.origin], () =>
      this.#invocations.delete(request),
    );
    this.#invocations.set(request, invocation);
    const { run } = entry;
    const [span, body] = [this.#spans?.get(item.span ?? 0), () => invocation.run(() => run?.(item.input, invocation))];
    origin.context.runInAsyncScope(span ? () => span.around(body) : body);
  }

  /** @param {SpanItem} item */
  #takeSpanStep({ span, origin, step }) {
    const { recorder } = telemetry;
    try {
      if (step.type === "forget") this.#spans?.delete(span);
      else if (step.type !== "start") this.#spans?.get(span)?.take(step);
      else if (recorder) {
        this.#spans ??= new Map();
        const [parent, caller] = [this.#spans.get(step.parent ?? 0), this.#entries.get(origin ?? 0)?.origin.context];
        const start = () => recorder.start(step, parent, caller !== undefined);
        this.#spans.set(span, caller ? caller.runInAsyncScope(start) : start());
      }
    } catch (error) {
      report(error);
    }
  }

  /** @type {(callback: number, input: string) => Answer} */
  #runHere = (callback, input) => {
    const entry = this.#entries.get(callback);
    try {
      return returned(entry?.run?.call(undefined, JSON.parse(input)));
    } catch (error) {
      entry?.origin.blame(messageOf(error), error);
      return [THROWN, messageOf(error)];
    }
  };
}

/**
 * @param {Json} sent An event, or a text delta's index and text.
 * @returns {import("../index.js").Event}
 */
function eventOf(sent) {
  if (!Array.isArray(sent)) return sent;
  return {
    type: "message_update",
    assistantMessageEvent: { type: "text_delta", contentIndex: sent[0], delta: sent[1] },
  };
}

module.exports = { Bridge, ROOT };
