"""Installs a package outside the checkout, and runs the manual's first program with it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VERSION = json.loads((ROOT / "package.json").read_text())["version"]
# What is built from source shares the checkout's unoptimized dependencies, which saves most of the time.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("MIDRUN_MODEL", "VIRTUAL_ENV")} | {
    "CARGO_TARGET_DIR": str(ROOT / "target"),
    "CARGO_PROFILE_DEV_DEBUG": "false",
    "MATURIN_PEP517_ARGS": "--profile dev",
    "MIDRUN_PROFILE": "debug",
}


def run(*command, cwd, env=None, **options):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT | (env or {}), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def package(pattern):
    (path,) = ROOT.glob(f"dist/{pattern}")
    return path


def first_program(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def check_rpc(program, folder):
    (folder / "config.json").write_text('{"model": {"replies": []}}')
    said = run(program, "--config", "config.json", cwd=folder, input='{"type": "steer", "message": "hello"}\n')
    assert {"disposition": "queued"} in [json.loads(line).get("data") for line in said.splitlines()]


def check_pip(url, folder):
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    run("venv/bin/pip", "install", f"midrun[cli] @ {url}", cwd=folder)
    assert "Leaving users alone" in run("venv/bin/python", "-c", first_program("python.md", "python"), cwd=folder)
    assert run("venv/bin/midrun", "--version", cwd=folder).startswith("midrun ")
    assert list(folder.glob("venv/lib/*/site-packages/midrun/py.typed"))


def check_npm(source, folder):
    (folder / "package.json").write_text("{}")
    (folder / ".npmrc").write_text("allow-git=root\n")
    run("npm", "install", "--no-audit", source, cwd=folder)
    assert "users is untouched" in run("node", "-e", first_program("node.md", "js"), cwd=folder)
    check_rpc("node_modules/.bin/midrun-rpc", folder)
