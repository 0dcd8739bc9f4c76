"""The Node package's own tests of the store, which `npm test` runs on a folder."""

import os
import subprocess

import pytest
from rig import HERE

ROOT = HERE.parents[1]


@pytest.mark.parametrize("file", ["store.test.js", "ai-sdk-chat.test.js"])
def test_on_postgres(postgres, file):
    command = ["node", "--test", "--test-reporter=tap", "--test-timeout=300000", ROOT / "bindings-node/test" / file]
    environment = os.environ | {"MIDRUN_POSTGRES": postgres.url()}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "# skipped 0" in done.stdout
