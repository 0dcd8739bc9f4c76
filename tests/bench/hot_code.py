"""Rewrites core/hot-code.ld from what the benchmarks run under Valgrind.

A pattern that no longer matches costs only some memory, so this is worth running before a release, and not more often.
"""

import itertools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from run import HERE, NODE, PYTHON, ROOT, serving

sys.path.insert(0, str(ROOT / "tests/conformance"))
from bench import run, session
from dialects import DIALECTS

SUBJECT = ROOT / "target/release/subject-rust"
BINARIES = [SUBJECT, *ROOT.glob("bindings-node/*.node"), *ROOT.glob("bindings-python/python/midrun/*.so")]
# How much code that never ran a pattern may take in, for each function in it that did.
SPARE_BYTES = 600
# A function that is left out costs about this much, since the kernel maps the pages around it too.
STRAY_BYTES = 24 * 1024


def stem(symbol):
    """Without the hashes and lengths that change from build to build."""
    return re.sub(r"^_ZN\d+_\$LT\$", "_ZN[0-9]*_$LT$", re.sub(r"(17h[0-9a-f]{16}E|\.(llvm\.)?\d+$).*", "", symbol))


def sizes():
    largest = {}
    for binary in BINARIES:
        own = {}
        for line in subprocess.check_output(["nm", "--print-size", binary], text=True).splitlines():
            if len(fields := line.split()) == 4 and fields[2] in "tT":
                own[stem(fields[3])] = own.get(stem(fields[3]), 0) + int(fields[1], 16)
        largest |= {name: max(size, largest.get(name, 0)) for name, size in own.items()}
    return largest


def functions_run():
    with tempfile.TemporaryDirectory() as folder, serving(NODE, HERE / "model-server.js") as url:
        flags = ["--tool=callgrind", "--demangle=no", "--compress-strings=no", f"--callgrind-out-file={folder}/%p"]
        watched = ["valgrind", "--quiet", *flags]
        for host in ([PYTHON, HERE / "python/measure.py"], [NODE, HERE / "node/measure.js"]):
            for jobs in (["first"], ["long", "crowd"]):
                subprocess.run([*watched, *host, "midrun", url, *jobs], check=True, stdout=subprocess.DEVNULL)
        for dialect in DIALECTS.values():
            replies = [{"calls": ["noop"]}, {"text": "done"}]
            with session([*watched, str(SUBJECT)], replies, dialect) as (subject, _):
                run(subject)
                subject.process.stdin.close()  # Valgrind writes nothing for a process that is killed
                subject.process.wait()
        profiles = [path.read_text() for path in Path(folder).iterdir()]
    return {stem(name) for profile in profiles for name in re.findall(r"^fn=([\w$.]+)", profile, re.MULTILINE)}


def patterns(names, hot, size):
    """The shortest beginnings that cover the hot ones among these sorted names, and little else."""
    wanted = sum(name in hot for name in names)
    if not wanted:
        return
    if len(names) == 1:
        yield from names if size[names[0]] < 4 * STRAY_BYTES else []
        return
    shared = os.path.commonprefix(names)  # noqa: RUF071 (they are no paths)
    if sum(size[name] for name in names if name not in hot) <= wanted * SPARE_BYTES:
        yield shared
        return
    for _, group in itertools.groupby(names, lambda name: name[: len(shared) + 1]):
        yield from patterns(list(group), hot, size)


def main():
    size = sizes()
    lines = [f"    *(.text.{beginning}*)" for beginning in patterns(sorted(size), functions_run(), size)]
    head = "/* Made by `make hot-code`. */\nSECTIONS {\n  .text.hot : {"
    (ROOT / "core/hot-code.ld").write_text("\n".join([head, *lines, "  }\n} INSERT BEFORE .text;\n"]))


main()
