"""Finds what a run has left behind: memory, open files, temporary files and processes."""

import subprocess
from contextlib import suppress
from pathlib import Path

from support import Result, wait_for

DYING_S = 5


def with_leak_sanitizer(env: dict[str, str]) -> dict[str, str]:
    """It takes over the allocator of a release build, so no allocation can be made to fail beside it."""
    library = subprocess.check_output(["cc", "-print-file-name=liblsan.so"], text=True).strip()
    assert Path(library).is_absolute(), "LeakSanitizer is missing: install gcc's liblsan"
    # Once main has returned, a pointer on the stack is stale, and would hide a leak.
    return env | {"LD_PRELOAD": f"{library} {env['LD_PRELOAD']}", "LSAN_OPTIONS": "use_stacks=0:use_registers=0"}


def has_process_in(folder: Path) -> bool:
    for place in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (place / "cwd").readlink() == folder:
                return True
    return False


def check_nothing_is_left(folder: Path, result: Result, dying_s: float = DYING_S) -> None:
    """`folder` is where it ran, and its TMPDIR. A report of leaked memory has failed the wait for `result`."""
    assert "leaked descriptor" not in result.stderr, result
    temporary = [*folder.rglob("*.tmp"), *folder.glob("tailgate-*")]
    assert not temporary, f"temporary files are left: {temporary}"
    wait_for(lambda: not has_process_in(folder.resolve()), "the processes that it started to end", dying_s)
