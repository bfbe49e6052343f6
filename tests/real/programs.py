"""Programs of the system that judge what Tailgate ships."""

import shutil
import subprocess
from typing import Any

import pytest


def needed(name: str) -> str:
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def output_of(program: object, *arguments: object, **options: Any) -> str:
    """Skips without the program, and fails unless it succeeds."""
    words = [needed(str(program)), *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True, check=False, **{"timeout": 120, **options})
    assert done.returncode == 0, f"exit code {done.returncode} from {words}\n{done.stdout}\n{done.stderr}"
    return str(done.stdout)
