"""Builds `failing.c`, for LD_PRELOAD."""

import subprocess
from pathlib import Path


def build_shim(folder: Path) -> str:
    library, source = folder / "failing.so", Path(__file__).with_name("failing.c")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-O1", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return str(library)
