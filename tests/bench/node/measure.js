// Measures one Node library against the kit's server:  measure.js <midrun|pi> URL <first|steady>
const ADAPTERS = { midrun: () => require("./with-midrun.js"), pi: () => import("../../pi/bench-adapter.mjs") };
const seen = { deltas: 0, calls: 0 };

const work = {
  name: "work",
  description: "Does a piece of work.",
  parameters: { type: "object", properties: { name: { type: "string" } }, required: ["name"] },
  async run({ name }) {
    if (name === "noop") seen.calls += 1;
    return "ok";
  },
};

function onDelta(text) {
  if (text === "tok ") seen.deltas += 1;
}

function cpuMicroseconds() {
  const { user, system } = process.cpuUsage();
  return user + system;
}

/** Runs one job in a new conversation, and checks that all of its work was done. */
async function microsecondsEach(run, job, count) {
  Object.assign(seen, { deltas: 0, calls: 0 });
  const began = cpuMicroseconds();
  const text = await run(`${job} ${count}`);
  const spent = cpuMicroseconds() - began;
  const [expected, deltas, calls] = job === "turns" ? ["done", 0, count] : ["tok ".repeat(count), count, 0];
  if (text !== expected || seen.deltas !== deltas || seen.calls !== calls) throw new Error(`${job} was not all done`);
  return spent / count;
}

async function main(library, url, mode) {
  const run = (await ADAPTERS[library]()).connect(url, work, onDelta);
  if (mode === "first") {
    await microsecondsEach(run, "turns", 1);
    return { first_ms: cpuMicroseconds() / 1e3, rss_mib: process.memoryUsage.rss() / 2 ** 20 };
  }
  await microsecondsEach(run, "turns", 20);
  await microsecondsEach(run, "burst", 2000);
  return {
    turns_us: await microsecondsEach(run, "turns", 100),
    burst_us: await microsecondsEach(run, "burst", 20_000),
    paced_us: await microsecondsEach(run, "paced", 1000),
  };
}

main(...process.argv.slice(2)).then((figures) => console.log(JSON.stringify(figures)));
