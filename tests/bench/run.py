"""Measures midrun, beside its peers and alone, and prints the tables of docs/performance.md."""

import argparse
import contextlib
import json
import os
import resource
import statistics
import subprocess
import sys
from pathlib import Path

from report import chart, correction_table, feature_table, peer_table, scale_table, store_table

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
KIT = [sys.executable, ROOT / "tests/conformance"]
PI = ROOT / "tests/pi/node_modules"
NODE = PI / ".bin/node"  # Pi needs Node 22, so both sides get it
PYTHON, PEER_PYTHON = ROOT / ".venv/bin/python", ROOT / "build/bench-venv/bin/python"
LIBRARIES = {
    "midrun-python": [PYTHON, HERE / "python/measure.py", "midrun"],
    "Pydantic AI": [PEER_PYTHON, HERE / "python/measure.py", "pydantic_ai"],
    "OpenAI Agents": [PEER_PYTHON, HERE / "python/measure.py", "openai_agents"],
    "Agno": [PEER_PYTHON, HERE / "python/measure.py", "agno"],
    "midrun-node": [NODE, HERE / "node/measure.js", "midrun"],
    "pi-agent-core": [NODE, HERE / "node/measure.js", "pi"],
    "AI SDK": [NODE, HERE / "node/measure.js", "ai-sdk"],
}
FLOORS = {
    "bare Python": [PYTHON, HERE / "python/measure.py", "bare"],
    "bare Node": [NODE, HERE / "node/measure.js", "bare"],
}
JOBS = ["turns", "burst", "paced", "request", "long", "crowd"]
STEERABLE = {"midrun-python", "Pydantic AI", "midrun-node", "pi-agent-core"}
SUBJECTS = {"midrun-rust": "tests/conformance/subject rust", "Pi": "tests/conformance/pi/subject"}
PI_CLI = (PI / ".bin/pi").resolve()


def figures(*command):
    environment = os.environ | {"PI_NODE": str(NODE), "PI_CLI": str(PI_CLI)}
    return json.loads(subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, check=True).stdout)


@contextlib.contextmanager
def serving(*command):
    """A model server prints its URL, and ends with its standard input."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()


def against_peers(url, rounds):
    """The libraries take turns, so that a slow minute of the machine falls on all of them."""
    for command in LIBRARIES.values():
        figures(*command, url, "first")  # fills the bytecode and file caches
    samples = {name: [] for name in [*LIBRARIES, *FLOORS, *SUBJECTS]}
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        for name, command in LIBRARIES.items():
            jobs = [*JOBS, "correction"] if name in STEERABLE else JOBS
            samples[name].append(figures(*command, url, "first") | figures(*command, url, *jobs))
        for name, command in FLOORS.items():
            samples[name].append(figures(*command, url, *JOBS))
        for name, subject in SUBJECTS.items():
            samples[name].append(figures(*KIT, "bench", subject, "--rounds", "1"))
    return {name: medians_of(runs) for name, runs in samples.items()}


def at_scale(*urls):
    jobs = ["idle", "streaming", "pulled", "churn", "growth", "marathon", "isolation"]
    hosts = {
        "Python": ([PYTHON, HERE / "python/scale.py"], [*jobs, "file"]),
        "Node": ([NODE, "--expose-gc", HERE / "node/scale.js"], jobs),
    }
    return {
        host: {key: value for job in jobs for key, value in figures(*command, *urls, job).items()}
        for host, (command, jobs) in hosts.items()
    }


def by_feature():
    languages = {
        "Rust": [],
        "C": [],
        "Python": [PYTHON, HERE / "python/features.py"],
        "Node": [NODE, HERE / "node/features.js"],
    }
    return {
        language: figures(PYTHON, HERE / "features.py", language.lower()) | (figures(*own) if own else {})
        for language, own in languages.items()
    }


def in_postgres(rounds):
    # The server lasts as long as the shell, which lasts as long as its standard input.
    with serving(PYTHON, ROOT / "tests/store/servers.py", "sh", "-c", "echo $MIDRUN_POSTGRES; cat") as url:
        turn = HERE / "python/stored_turn.py"
        pairs = [
            (figures(PYTHON, turn, "midrun", url), figures(PEER_PYTHON, turn, "langgraph", url)) for _ in range(rounds)
        ]
        ours, theirs = map(medians_of, zip(*pairs, strict=True))
        return {"ours": ours, "theirs": theirs} | figures(PYTHON, HERE / "python/store_scale.py", url)


def medians_of(runs):
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["peers", "scale", "features", "store", "formats"])
    parser.add_argument("--chart", type=Path, help="write the chart to this SVG file")
    arguments = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # 1,000 streams at once

    with serving(NODE, HERE / "model-server.js") as url:
        if arguments.only in (None, "peers"):
            medians = against_peers(url, arguments.rounds)
            print(peer_table(medians), correction_table(medians), sep="\n\n", end="\n\n", flush=True)
            if arguments.chart:
                arguments.chart.write_text(chart(medians))
        if arguments.only in (None, "scale"):
            with serving(NODE, HERE / "model-server.js") as other_url:
                scale = at_scale(url, other_url)
            print(scale_table(scale), end="\n\n", flush=True)
            if any(host["streaming_faults"] for host in scale.values()):
                sys.exit("a steered session lost or doubled something")
    if arguments.only in (None, "features"):
        print(feature_table(by_feature()), end="\n\n", flush=True)
    if arguments.only in (None, "store"):
        print(store_table(in_postgres(arguments.rounds)), end="\n\n", flush=True)
    if arguments.only in (None, "formats"):
        formats = ["--dialect", "responses", "--dialect", "gemini"]
        command = [*KIT, "formats", SUBJECTS["midrun-rust"], "--rounds", str(arguments.rounds), *formats]
        if subprocess.run(command, cwd=ROOT).returncode:
            sys.exit("a turn in one format costs more than 1.2 times one in Chat Completions")


if __name__ == "__main__":
    main()
