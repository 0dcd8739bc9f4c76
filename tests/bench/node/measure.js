// Measures one Node library against the benchmarks' server:  measure.js <midrun|pi|ai-sdk|bare> URL JOB...
const { history, onDelta, onSlowStart, plainTool, seen, typedTools } = require("./workload.js");

const ADAPTERS = {
  midrun: () => require("./with-midrun.js"),
  pi: () => import("../../pi/bench-adapter.mjs"),
  "ai-sdk": () => import("../ai-sdk/adapter.mjs"),
  bare: () => require("./with-bare.js"),
};
let adapter;
let run;

function cpuMicroseconds() {
  const { user, system } = process.cpuUsage();
  return user + system;
}

/** Runs the prompt in new conversations, and checks that all the work was done. */
async function microseconds(prompt, { times = 1, earlier = [], deltas = 0, calls = 0, together = false }) {
  Object.assign(seen, { deltas: 0, calls: 0 });
  const [messages, texts, began] = [adapter.toHistory?.(earlier) ?? earlier, [], cpuMicroseconds()];
  if (together) texts.push(...(await Promise.all(Array.from({ length: times }, () => run(prompt, messages)))));
  while (texts.length < times) texts.push(await run(prompt, messages));
  const spent = cpuMicroseconds() - began;
  const isWhole = texts.every((text) => text === ("tok ".repeat(deltas) || "done"));
  if (!isWhole || seen.deltas !== deltas * times || seen.calls !== calls * times)
    throw new Error(`${prompt} was not all done`);
  return spent / times;
}

const JOBS = {
  async first() {
    await microseconds("first 1", { calls: 1 });
    return { first_ms: cpuMicroseconds() / 1e3, rss_mib: process.memoryUsage.rss() / 2 ** 20 };
  },
  async request(times = 100) {
    return {
      request_us: await microseconds("request 200", { times, earlier: history(40, 500), deltas: 200, calls: 1 }),
    };
  },
  async long(calls = 30) {
    return { long_us: (await microseconds(`long ${calls}`, { times: 3, earlier: history(100, 2048), calls })) / calls };
  },
  async crowd(deltas = 100) {
    return { crowd_us: (await microseconds(`crowd ${deltas}`, { times: 200, deltas, together: true })) / deltas };
  },
  async turns(calls = 100) {
    return { turns_us: (await microseconds(`turns ${calls}`, { calls })) / calls };
  },
  async burst(deltas = 20_000) {
    return { burst_us: (await microseconds(`burst ${deltas}`, { deltas })) / deltas };
  },
  async paced(deltas = 1000) {
    return { paced_us: (await microseconds(`paced ${deltas}`, { deltas })) / deltas };
  },
  /** From a correction, sent while a tool runs that ignores it, until its request has reached the server. */
  async correction() {
    const waits = [];
    while (waits.length < 5) {
      let sent;
      const send = (steer) => {
        sent = Number(process.hrtime.bigint()) / 1e3;
        steer("correction 1");
      };
      const arrived = await adapter.correct(run, "slow 1", (steer) =>
        onSlowStart.push(() => setTimeout(send, 20, steer)),
      );
      waits.push(Number(arrived) - sent);
    }
    await run("turns 50", []);
    return { correction_us: waits.sort((a, b) => a - b)[2], gap_us: Number(await run("gap 1", [])) };
  },
};

async function main(library, url, ...jobs) {
  adapter = await ADAPTERS[library]();
  run = adapter.connect(url, jobs[0] === "first" ? [plainTool] : typedTools(), onDelta);
  if (jobs[0] !== "first")
    for (const warm of [() => JOBS.turns(20), () => JOBS.burst(2000), () => JOBS.request(5)]) await warm();
  const figures = {};
  for (const job of jobs) Object.assign(figures, await JOBS[job]());
  return figures;
}

main(...process.argv.slice(2)).then((figures) => console.log(JSON.stringify(figures)));
