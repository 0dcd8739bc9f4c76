// Routes the core's wakes to this thread's bridges, and keeps the busy ones and the event loop alive.

/** @import { NativeBridge, Waker } from "../types/native.js" */
const { setInterval } = require("node:timers");
const { addon } = require("./addon.js");

/** @typedef {{ dispatch(start: number): void }} Wakeable */

const LONGEST_DELAY_MS = 2 ** 31 - 1;

/** @type {Map<number, WeakRef<Wakeable>>} */
const bridges = new Map();
/** @type {FinalizationRegistry<number>} */
const collected = new FinalizationRegistry((id) => bridges.delete(id));
/** @type {Set<Wakeable>} */
const busy = new Set();
/** @type {Waker | undefined} */
let waker;
/** @type {NodeJS.Timeout | undefined} */
let keepAlive;
let lastId = 0;

/** @param {number[]} ids */
function wake(ids) {
  const start = Date.now();
  for (const id of ids) bridges.get(id)?.deref()?.dispatch(start);
}

/**
 * @param {Wakeable} bridge
 * @returns {NativeBridge}
 */
function connect(bridge) {
  waker ??= new addon.Waker(wake);
  const id = ++lastId;
  bridges.set(id, new WeakRef(bridge));
  collected.register(bridge, id);
  return new addon.NativeBridge(waker, id);
}

/**
 * @param {Wakeable} bridge
 * @param {boolean} isBusy
 */
function setBusy(bridge, isBusy) {
  if (isBusy) {
    busy.add(bridge);
    keepAlive ??= setInterval(doNothing, LONGEST_DELAY_MS);
    keepAlive.ref();
  } else if (busy.delete(bridge) && busy.size === 0) {
    keepAlive?.unref();
  }
}

function doNothing() {}

module.exports = { connect, setBusy };
