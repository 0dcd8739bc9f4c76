"""The packages of `make dist` that install without Rust."""

import json
import re
import shlex
import shutil
import tarfile

import pytest
from installing import ROOT, check_npm, check_pip, check_rpc, first_program, package, run

pytestmark = pytest.mark.timeout(600)


def unpack(pattern, folder):
    archive = package(pattern)
    shutil.unpack_archive(archive, folder, "zip" if archive.suffix == ".whl" else "gztar")
    return folder


def test_the_wheel(tmp_path):
    check_pip(package("*manylinux_2_28*.whl").as_uri(), tmp_path)


def test_the_npm_tarball(tmp_path):
    check_npm(package("*.tgz"), tmp_path)
    with tarfile.open(package("*.tgz")) as tarball:
        assert "scripts" not in json.load(tarball.extractfile("package/package.json"))


@pytest.mark.parametrize("linkage", ["shared", "static"])
def test_the_c_tarball_links_and_loads_where_it_is_unpacked(linkage, tmp_path):
    (root,) = unpack("midrun-native-*.tar.gz", tmp_path).iterdir()
    query = ["pkg-config", "--cflags", "--libs", *(["--static"] if linkage == "static" else []), "midrun"]
    flags = run(*query, cwd=tmp_path, env={"PKG_CONFIG_PATH": str(root / "lib/pkgconfig")})
    if linkage == "static":
        flags = flags.replace("-lmidrun", "-l:libmidrun.a")
    (tmp_path / "program.c").write_text(first_program("c.md", "c"))
    run("cc", "program.c", *shlex.split(flags), cwd=tmp_path)
    loader = {"LD_LIBRARY_PATH": str(root / "lib") if linkage == "shared" else ""}
    assert "Migrating orders" in run("./a.out", cwd=tmp_path, env=loader)


def test_the_c_tarball_has_the_server_and_the_licence(tmp_path):
    (root,) = unpack("midrun-native-*.tar.gz", tmp_path).iterdir()
    check_rpc(root / "bin/midrun-rpc", tmp_path)
    assert (root / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()


@pytest.mark.parametrize(
    ("archive", "binary"),
    [
        ("*.whl", "*.so"),
        ("*.tgz", "*.node"),
        ("midrun-native-*.tar.gz", "libmidrun.so"),
        ("midrun-native-*.tar.gz", "midrun-rpc"),
    ],
)
def test_no_binary_needs_more_than_glibc_2_28(archive, binary, tmp_path):
    (path,) = unpack(archive, tmp_path).rglob(binary)
    symbols = run("nm", "--dynamic", "--undefined-only", "--with-symbol-versions", path, cwd=tmp_path)
    assert max(map(int, re.findall(r"@GLIBC_2\.(\d+)", symbols))) <= 28
    # A function that glibc 2.28 lacks would be left without a version, as only the interpreter's should be.
    assert re.findall(r" U (?!_?Py)(\w+)$", symbols, re.MULTILINE) == []
