"""Each package of `make dist`, and the git URL, installs outside the checkout and runs the manual's first program."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# What is built from source shares the checkout's unoptimized dependencies, which saves most of the time.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("MIDRUN_MODEL", "VIRTUAL_ENV")} | {
    "CARGO_TARGET_DIR": str(ROOT / "target"),
    "CARGO_PROFILE_DEV_DEBUG": "false",
    "MATURIN_PEP517_ARGS": "--profile dev",
    "MIDRUN_PROFILE": "debug",
}
pytestmark = pytest.mark.timeout(1800)


def run(*command, cwd, **options):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def package(pattern):
    (path,) = ROOT.glob(f"dist/{pattern}")
    return path


def first_program(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """A repository of the files as they stand, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=midrun", "-c", "user.email=midrun@localhost", "commit", "-m", "midrun", cwd=folder)
    return folder.as_uri().replace("file://", "file://localhost")  # pip 23 wants a host


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_pip(source, git_url, tmp_path):
    urls = {"wheel": package("*.whl").as_uri(), "sdist": package("*.tar.gz").as_uri(), "git": f"git+{git_url}"}
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    run("venv/bin/pip", "install", f"midrun[cli] @ {urls[source]}", cwd=tmp_path)
    assert "Leaving users alone" in run("venv/bin/python", "-c", first_program("python.md", "python"), cwd=tmp_path)
    assert run("venv/bin/midrun", "--version", cwd=tmp_path).startswith("midrun ")
    assert list(tmp_path.glob("venv/lib/*/site-packages/midrun/py.typed"))


@pytest.mark.parametrize("source", ["tarball", "git"])
def test_npm(source, git_url, tmp_path):
    (tmp_path / "package.json").write_text("{}")
    (tmp_path / ".npmrc").write_text("allow-git=root\n")
    run("npm", "install", package("*.tgz") if source == "tarball" else f"git+{git_url}", cwd=tmp_path)
    assert "users is untouched" in run("node", "-e", first_program("node.md", "js"), cwd=tmp_path)
    (tmp_path / "config.json").write_text('{"model": {"replies": []}}')
    steer = '{"type": "steer", "message": "hello"}\n'
    said = run("node_modules/.bin/midrun-rpc", "--config", "config.json", cwd=tmp_path, input=steer)
    assert {"disposition": "queued"} in [json.loads(line).get("data") for line in said.splitlines()]


@pytest.mark.parametrize("source", ["crate", "git"])
def test_cargo(source, git_url, tmp_path):
    with tarfile.open(package("*.crate")) as crate:
        crate.extractall(tmp_path, filter="data")
    origin = ["--path", *tmp_path.glob("midrun-*")] if source == "crate" else ["--git", git_url]
    run("cargo", "new", "--vcs", "none", "program", cwd=tmp_path)
    project = tmp_path / "program"
    shutil.copy(ROOT / "Cargo.lock", project)
    run("cargo", "add", "midrun", *origin, cwd=project)
    run("cargo", "add", "serde", "schemars", "--features", "serde/derive", cwd=project)
    run("cargo", "add", "tokio", "--features", "macros,rt-multi-thread", cwd=project)
    (project / "src/main.rs").write_text(first_program("rust.md", "rust"))
    assert "Leaving users alone" in run("cargo", "run", cwd=project)
