"""Fixtures for every pytest suite."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import pytest

from support import REPOSITORY, Sim, Tailgate
from support.ports import release_ports

pytest_plugins = ["support.transport", "support.gateway", "support.upstream_scripts", "support.shop"]


@pytest.fixture(autouse=True)
def ports() -> Iterator[None]:
    """Set up first, so it ends last: after every process that might still call one of the test's ports."""
    yield
    release_ports()


@pytest.fixture(scope="session")
def binary() -> Path:
    path = Path(os.environ.get("TAILGATE_BIN") or REPOSITORY / "build" / "tailgate").resolve()
    if not path.is_file():
        pytest.fail(f"{path} is missing: run `make`, or name the binary in TAILGATE_BIN", pytrace=False)
    return path


@pytest.fixture
def tailgate(binary: Path, tmp_path: Path) -> Iterator[Tailgate]:
    """Runs the binary in tmp_path. What it started is stopped, and checked for crashes, when the test ends."""
    with closing(Tailgate(binary, tmp_path)) as runner:
        yield runner


@pytest.fixture
def sim(tailgate: Tailgate) -> Callable[..., Sim]:
    """`sim(FLAG, ...)` starts a simulator that lasts until the test ends."""
    return tailgate.sim
