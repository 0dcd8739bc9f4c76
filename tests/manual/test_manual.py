"""Every program in the README and the manual runs, and every link in them leads somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILT = ROOT / "target" / os.environ.get("MIDRUN_PROFILE", "release")
PAGES = [ROOT / "README.md", ROOT / "examples/web/README.md", *sorted(ROOT.glob("docs/*.md"))]
LINKING = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "tests/conformance/README.md"]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def programs(language):
    found = [
        pytest.param(block[2], id=f"{page.name}:{text.count(chr(10), 0, block.start()) + 1}")
        for page, text in ((page, page.read_text()) for page in PAGES)
        for block in FENCE.finditer(text)
        if block[1] == language
    ]
    assert found
    return pytest.mark.parametrize("source", found)


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "MIDRUN_MODEL"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


@programs("python")
def test_python(source, tmp_path):
    (tmp_path / "program.py").write_text(source)
    run(sys.executable, "-W", "error", "program.py", cwd=tmp_path)


@programs("js")
def test_node(source, tmp_path):
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/midrun").symlink_to(ROOT)
    for package in ("zod", "ai", "@opentelemetry"):
        (tmp_path / "node_modules" / package).symlink_to(ROOT / "node_modules" / package)
    (tmp_path / "program.js").write_text(source)
    run("node", "program.js", cwd=tmp_path)


@programs("c")
def test_c(source, tmp_path):
    (tmp_path / "program.c").write_text(source)
    library = [BUILT / "c/libmidrun.so.0", f"-Wl,-rpath,{BUILT}/c"]
    run("cc", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/bindings-c/include", "program.c", *library, cwd=tmp_path)
    assert run("./a.out", cwd=tmp_path)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", LINKING, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}
