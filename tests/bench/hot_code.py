"""Rewrites core/hot-code.ld from what the benchmarks run under Valgrind.

Symbols change with the compiler and the dependencies. A pattern that no longer matches costs only some memory.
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
SPARE_BYTES = 400


def name_of(symbol):
    """Without the number that the compiler appends to some."""
    return re.sub(r"\.(llvm\.)?\d+$", "", symbol)


def sizes():
    lines = subprocess.check_output(["nm", "--print-size", *BINARIES], text=True).splitlines()
    functions = (fields for fields in map(str.split, lines) if len(fields) == 4 and fields[2] in "tT")
    return {name_of(symbol): int(size, 16) for _, size, _, symbol in functions}


def functions_run():
    with tempfile.TemporaryDirectory() as folder, serving(NODE, HERE / "model-server.js") as url:
        flags = ["--tool=callgrind", "--demangle=no", "--compress-strings=no", f"--callgrind-out-file={folder}/%p"]
        watched = ["valgrind", "--quiet", *flags]
        for host in ([PYTHON, HERE / "python/measure.py"], [NODE, HERE / "node/measure.js"]):
            for jobs in (["first"], ["long", "crowd"]):
                subprocess.run([*watched, *host, "midrun", url, *jobs], check=True, stdout=subprocess.DEVNULL)
        for dialect in DIALECTS.values():
            with session([*watched, str(SUBJECT)], [{"calls": ["noop"]}, {"text": "done"}], dialect) as (subject, _):
                run(subject)
                subject.process.stdin.close()  # Valgrind writes nothing for a process that is killed
                subject.process.wait()
        profiles = "".join(path.read_text() for path in Path(folder).iterdir())
    return set(map(name_of, re.findall(r"^fn=([\w$.]+)", profiles, re.MULTILINE)))


def beginnings(names, hot, size, length=0):
    """The shortest that cover the hot ones among these sorted names, and little else. All share `length` letters."""
    wanted = sum(name in hot for name in names)
    if wanted and sum(size[name] for name in names if name not in hot) <= wanted * SPARE_BYTES:
        yield names[0][:length]
    elif wanted:
        length = len(os.path.commonprefix(names)) + 1  # noqa: RUF071 (they are no paths)
        for _, group in itertools.groupby(names, lambda name: name[:length]):
            yield from beginnings(list(group), hot, size, length)


def main():
    size = sizes()
    lines = [f"    *(.text.{beginning}*)" for beginning in beginnings(sorted(size), functions_run(), size)]
    head = "/* Made by `make hot-code`. */\nSECTIONS {\n  .text.hot : {"
    (ROOT / "core/hot-code.ld").write_text("\n".join([head, *lines, "  }\n} INSERT BEFORE .text;\n"]))


main()
