"""Fails each allocation and each write of a small run in turn. `failing.c` makes them fail."""

import itertools
import json
import os
import re
import shutil
import signal
from contextlib import closing, suppress

import pytest

from faults.leaks import check_nothing_is_left, with_leak_sanitizer
from faults.shim import build_shim
from support import Tailgate, read_records, wait_for
from support.experiments import answer_by_skill, write_experiment, write_tasks
from support.gateway import CHAT, chat, configuration
from support.http_client import fetch
from support.mock_servers import Http1Server

EVERY_CALL = bool(os.environ.get("EVERY_CALL"))
# An experiment makes thousands of allocations, so they are dealt out to tests that can run side by side.
PARTS = 4 if EVERY_CALL else 1
# The C library gives one code for a thread that lacks memory and one that is over the limit.
NAMES_THE_CAUSE = {
    "allocation": r"out of memory|Cannot allocate memory|cannot start .*thread",
    "write": r"No space left",
}
LIMIT_S = 20


class Bench:
    """A case prepares a folder, runs in copies of it, and checks what each run has left there."""

    def prepare(self, tailgate, url):
        self.words = ["bench", "--url", url, "--requests", 3, "--warmup", 1, "--slo", "error_rate<=50%"]
        self.words += ["--confidence", 0, "--output-tokens", 3, "--input-tokens", 9, "--out", "run", "--json"]

    def run(self, tailgate, env):
        return tailgate(*self.words, env=env, timeout_s=LIMIT_S)

    def check_success(self, tailgate, result):
        assert result.json["requests"]["ok"] == len(read_records(tailgate.cwd / "run")) == 3
        assert json.loads((tailgate.cwd / "run/summary.json").read_text()) == result.json
        assert (tailgate.cwd / "run/report.html").read_text().rstrip().endswith("</html>")
        assert tailgate("report", "run", "--json", expect=0).json == result.json

    def check_remains(self, tailgate):
        if (tailgate.cwd / "run/run.json").exists() and (records := read_records(tailgate.cwd / "run")):
            assert tailgate("report", "run", "--json").json["requests"]["total"] == len(records)


class Report(Bench):
    def prepare(self, tailgate, url):
        super().prepare(tailgate, url)
        self.summary = tailgate(*self.words, expect=0).json
        self.words = ["report", "run", "--json", "--out", "copy.json"]

    def check_success(self, tailgate, result):
        assert json.loads((tailgate.cwd / "copy.json").read_text()) == self.summary

    def check_remains(self, tailgate):
        assert tailgate("report", "run", "--json", expect=0).json == self.summary


class Index(Bench):
    def prepare(self, tailgate, url):
        (tailgate.cwd / "items.csv").write_text("item_id,title,price\n1,Red mug,6\n2,Blue mug,5\n3,Green tea,3\n")
        (tailgate.cwd / "events.csv").write_text("user_id,item_id,timestamp\na,1,2024-03-01\na,2,2024-03-01\n")
        self.words = ["index", "--items", "items.csv", "--events", "events.csv", "--out", "shop.idx", "--json"]
        self.summary = tailgate(*self.words, expect=0).json
        self.index = (tailgate.cwd / "shop.idx").read_bytes()

    def check_success(self, tailgate, result):
        assert all(result.json[key] == self.summary[key] for key in ("items", "events", "size_bytes", "attributes"))
        self.check_remains(tailgate)

    def check_remains(self, tailgate):
        assert (tailgate.cwd / "shop.idx").read_bytes() == self.index


class Experiment(Bench):
    def prepare(self, tailgate, url):
        write_tasks(tailgate.cwd, 4)
        keys = {"grid": {"model": ["m"]}, "score": {"regex": r"a\d"}, "accept": None, "shards": 1}
        # The command ends with its input, but what it has started does not.
        keys["retrieve"] = {"command": "sleep 30 >/dev/null & while read -r _; do echo {}; done", "copies": 1}
        file = write_experiment(tailgate.cwd, url, **keys, validate={"requests": 2, "concurrency": [1]})
        self.words = ["experiment", file, "--out", "out", "--json"]
        self.whole = self.scores(tailgate("experiment", file, "--out", "whole", "--json", expect=0))
        shutil.rmtree(tailgate.cwd / "whole")

    @staticmethod
    def scores(result):
        return [(each["name"], each["n"], each["quality"]["mean"]) for each in result.json["candidates"]]

    def check_success(self, tailgate, result):
        assert self.scores(result) == self.whole

    def check_remains(self, tailgate):
        assert self.scores(tailgate(*self.words, "--resume", expect=0)) == self.whole


class Serve:
    def prepare(self, tailgate, url):
        (tailgate.cwd / "gateway.yaml").write_text(json.dumps(configuration({"url": url}, log="log", spans="spans")))

    def run(self, tailgate, env):
        process = tailgate.start("serve", "--config", "gateway.yaml", env=env)
        wait_for(lambda: "/v1" in process.stdout or not process.running, "it to listen", LIMIT_S)
        self.statuses = []
        if address := re.search(r":(\d+)/v1", process.stdout):
            with suppress(Exception):  # It may end at any moment. If it does not, the statuses are checked.
                for stream in (False, True):
                    self.statuses.append(fetch(int(address[1]), CHAT, chat(stream=stream)).status)
                self.statuses.append(fetch(int(address[1]), "/metrics").status)
        process.send_signal(signal.SIGTERM)
        return process.wait(LIMIT_S)

    def check_success(self, tailgate, result):
        """The gateway outlives a full disk, and says what it has lost."""
        assert self.statuses == [200] * 3
        assert len(read_records(tailgate.cwd / "log")) == 2 or re.search("No space left|dropped|lost", result.stderr)

    def check_remains(self, tailgate):
        result = self.run(tailgate, {})
        assert (result.code, self.statuses) == (0, [200] * 3), result
        assert tailgate("report", "log", "--json", expect=0).json["requests"]["total"] >= 2


def try_in_copy(case, start, kind, env):
    folder = shutil.copytree(start.cwd, start.cwd.with_name("copy"))
    try:
        with closing(Tailgate(start.binary, folder)) as tailgate:
            result = case.run(tailgate, env | {"TMPDIR": str(folder)})
            check_nothing_is_left(folder, result)
            if result.code == 0:
                case.check_success(tailgate, result)
            else:
                assert result.code == 1, result
                assert re.search(NAMES_THE_CAUSE[kind], result.stderr), result
            if result.code or isinstance(case, Serve):
                case.check_remains(tailgate)
            return result.code
    finally:
        shutil.rmtree(folder)


@pytest.mark.parametrize("case_type", [Bench, Report, Index, Experiment, Serve])
@pytest.mark.parametrize(
    ("kind", "onward", "part"),
    [*(("allocation", False, part) for part in range(PARTS)), ("write", False, 0), ("write", True, 0)],
)
def test_each_failure_is_survived_or_named(binary, sim, serve, tmp_path, case_type, kind, onward, part):
    model = serve(Http1Server(answer_by_skill)) if case_type is Experiment else sim("--ttft", 0, "--itl", 0)
    (tmp_path / "start").mkdir()
    case, note, sites = case_type(), tmp_path / "note", tmp_path / "sites"
    with closing(Tailgate(binary, tmp_path / "start")) as start:
        case.prepare(start, model.url)
    env = {"LD_PRELOAD": build_shim(tmp_path), "FAIL_KIND": kind, "FAIL_NOTE": str(note)} | (
        {"FAIL_ONWARD": "1"} if onward else {}
    )
    if kind == "write":
        env = with_leak_sanitizer(env)
    assert try_in_copy(case, start, kind, env | {"FAIL_SITES": str(sites)}) == 0
    firsts = [int(word) for word in sites.read_text().split()]

    faults, tried, ended = [], 0, 0
    allocations = itertools.count(1 + part, PARTS) if EVERY_CALL else firsts
    for number in itertools.count(1) if kind == "write" else allocations:
        try:
            ended += try_in_copy(case, start, kind, env | {"FAIL_AT": str(number)})
        except (AssertionError, KeyError, OSError, ValueError) as fault:
            faults.append(f"=== {kind} {number}: {type(fault).__name__}: {str(fault)[-3000:]}\n{note.read_text()}")
        if note.read_text():
            tried += 1
        elif number > max(firsts):  # The run has made fewer calls than that.
            break
    print(f"{tried} calls failed in turn, and {ended} of them ended the run")
    if faults:
        pytest.fail(f"{len(faults)} of {tried} failures were mishandled\n" + "\n".join(faults), pytrace=False)
    assert ended, "no failure had any effect, so the library did not take hold"
