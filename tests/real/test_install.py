"""Installing and packaging a clone of the last commit. Nothing is written outside the tests' folders."""

import os
import re
import tarfile
from contextlib import closing

import pytest
import yaml

from support import REPOSITORY, Tailgate
from support.workflow import Runner

from .programs import needed, output_of


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """Cloned, built and installed into ../tools by the step of the workflow that users copy."""
    needed("git")
    if not (REPOSITORY / ".git").exists():
        pytest.skip("this is not a git checkout")
    workflow = yaml.safe_load((REPOSITORY / "deploy/latency-gate.yml").read_text())
    folder = tmp_path_factory.mktemp("runner")
    with closing(Runner(workflow, folder, **{**os.environ, "SOURCE": REPOSITORY.as_uri()})) as runner:
        result = runner.run("Install Tailgate", timeout_s=1200)
    assert result.code == 0, result
    return folder / "tailgate"


@pytest.fixture(scope="module")
def packages(clone):
    output_of("make", "-C", clone, "package")
    return clone / "build/package"


@pytest.fixture
def deb(packages):
    needed("dpkg-shlibdeps")
    (path,) = packages.glob("*.deb")
    return path


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def check_installation(prefix, clone, elsewhere):
    for name in files_under(prefix):
        if not (prefix / name).is_symlink():
            assert bytes(clone) not in (prefix / name).read_bytes(), f"{name} tells where it was built"
    assert not re.search(r"\.symtab|\.debug", output_of("readelf", "--sections", prefix / "bin/tailgate"))
    notices = (prefix / "share/doc/tailgate/copyright").read_text()
    assert all(name in notices for name in ("llhttp", "Chart.js"))

    away = clone.rename(clone.with_name("away"))
    try:
        with closing(Tailgate(prefix / "bin/tailgate", elsewhere)) as installed:
            assert "simulated" in installed("demo", expect=0, timeout_s=180).stdout
    finally:
        away.rename(clone)


def test_make_install_gives_a_program_that_needs_no_checkout(clone, tmp_path):
    check_installation(clone.parent / "tools", clone, tmp_path)


def test_uninstall_removes_what_install_staged_and_nothing_else(clone, tmp_path):
    root = tmp_path / "a root"
    (root / "opt/bin").mkdir(parents=True)
    (root / "opt/bin/other").touch()
    output_of("make", "-C", clone, "install", f"DESTDIR={root}", "PREFIX=/opt")
    assert {name for name in files_under(root / "opt") if not name.startswith("share/doc/tailgate/")} == {
        "bin/other",
        "bin/tailgate",
        "share/man/man1/tailgate.1",
        "share/bash-completion/completions/tailgate",
        "share/zsh/site-functions/_tailgate",
        "share/fish/vendor_completions.d/tailgate.fish",
    }
    output_of("make", "-C", clone, "uninstall", f"DESTDIR={root}", "PREFIX=/opt")
    assert files_under(root) == {"opt/bin/other"}


def test_the_tarball_runs_where_it_is_unpacked(packages, clone, tmp_path):
    (path,) = packages.glob("*.tar.gz")
    with tarfile.open(path) as archive:
        assert {(member.uid, member.uname) for member in archive} == {(0, "")}
    output_of("tar", "-xf", path, "--strip-components", 1, "-C", tmp_path)
    check_installation(tmp_path, clone, tmp_path)


def test_the_deb_runs_where_it_is_unpacked(deb, clone, tmp_path):
    output_of("dpkg-deb", "--extract", deb, tmp_path)
    check_installation(tmp_path / "usr", clone, tmp_path)


def test_the_deb_depends_on_the_libraries_that_it_links(deb, tmp_path):
    output_of("dpkg-deb", "--extract", deb, tmp_path)
    depends = {entry.split()[0] for entry in output_of("dpkg-deb", "--field", deb, "Depends").split(",")}
    linked = re.findall(r"NEEDED.*\[(.*)\]", output_of("readelf", "--dynamic", tmp_path / "usr/bin/tailgate"))
    owners = [set(re.findall(r"(?m)^[^:]+", output_of("dpkg-query", "--search", f"*/{name}"))) for name in linked]
    assert all(depends & names for names in owners)
    assert depends <= set().union(*owners)
    assert output_of("dpkg-deb", "--field", deb, "Suggests") == "libpq5\n"


def test_lintian_has_no_complaint(deb):
    # The maintainer's address is a placeholder on purpose.
    output_of("lintian", "--fail-on", "error,warning", "--suppress-tags", "bogus-mail-host", deb, timeout=600)


def test_packing_again_gives_the_same_bytes(packages, clone):
    before = {path: path.read_bytes() for path in packages.iterdir()}
    output_of("make", "-C", clone, "package")
    assert before == {path: path.read_bytes() for path in packages.iterdir()}
