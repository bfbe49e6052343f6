"""The checks of `leaks.py` find a leak of each kind that is planted after a failed call."""

import subprocess
from contextlib import closing, nullcontext

import pytest

from faults.leaks import check_nothing_is_left, with_leak_sanitizer
from faults.shim import build_shim
from support import Tailgate

PROGRAM = """
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
int main(void) {
    if (mkdir("new", 0777) != 0) %s;
    return 0;
}
"""


@pytest.mark.parametrize(
    ("planted", "complaint"),
    [
        ("free(malloc(9))", None),
        ("*(char *)malloc(9) = 0", "9 byte.* leaked"),
        ('open("leaky.c", O_RDONLY)', "leaked descriptor"),
        ('close(creat("new.1.tmp", 0600))', "temporary files are left"),
        ('system("while [ -e leaky.c ]; do sleep 0.1; done &")', "processes that it started"),
    ],
)
def test_a_planted_leak_is_found(tmp_path, request, planted, complaint):
    source = tmp_path / "leaky.c"
    source.write_text(PROGRAM % planted)
    request.addfinalizer(source.unlink)
    subprocess.run(["cc", "-o", "leaky", source], cwd=tmp_path, check=True)
    env = with_leak_sanitizer({"LD_PRELOAD": build_shim(tmp_path), "FAIL_KIND": "write", "FAIL_AT": "1"})
    expected = pytest.raises(AssertionError, match=complaint) if complaint else nullcontext()
    with expected, closing(Tailgate(tmp_path / "leaky", tmp_path)) as leaky:
        check_nothing_is_left(tmp_path, leaky(env=env, expect=0), dying_s=0)
