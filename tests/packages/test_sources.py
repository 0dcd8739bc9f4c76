"""The packages of `make dist` that are built where they are installed, and the git URL."""

import re
import shutil
import tarfile

import pytest
from installing import ROOT, VERSION, check_npm, check_pip, first_program, package, run

pytestmark = pytest.mark.timeout(1800)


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


def test_the_rust_example():
    said = run("cargo", "run", "--quiet", "--locked", "--package", "midrun-example", cwd=ROOT)
    assert re.search("tool: Migrated orders.*user: Leave the users.*user: Then write a summary", said, re.DOTALL)


@pytest.mark.parametrize("source", ["sdist", "git"])
def test_pip(source, git_url, tmp_path):
    check_pip(package(f"midrun-{VERSION}.tar.gz").as_uri() if source == "sdist" else f"git+{git_url}", tmp_path)


def test_npm(git_url, tmp_path):
    check_npm(f"git+{git_url}", tmp_path)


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


def test_the_crate_has_its_licence_and_readme():
    with tarfile.open(package("*.crate")) as crate:
        licence, readme = (crate.extractfile(f"midrun-{VERSION}/{name}").read() for name in ("LICENSE", "README.md"))
    assert licence == (ROOT / "LICENSE").read_bytes()
    assert readme.startswith(b"# midrun")


def test_all_bindings_share_one_build_of_the_core():
    """Cargo builds the core again for a binding that asks one of its dependencies for another feature."""

    def builds(*selection):
        listing = run("cargo", "tree", "--edges=no-dev", "--prefix=none", "--format={p} {f}", *selection, cwd=ROOT)
        return {line.removesuffix(" (*)") for line in listing.splitlines()}

    core = builds("--package=midrun", "--features=rpc")
    assert core - builds("--workspace") == set()
