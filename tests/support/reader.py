"""Does what a page of the manual says, with sample files and with every address turned to a simulator."""

import gzip
import json
import re
import shutil
import signal
import struct
from collections.abc import Callable
from contextlib import closing

from .files import REPOSITORY
from .http_client import fetch
from .process import TIME_LIMIT_S, Process, Result
from .runs import write_run
from .tailgate import Sim, Tailgate, clean_environment
from .waiting import wait_for

SAMPLES = REPOSITORY / "tests/samples"
ADDRESS = re.compile(r"(?:https?://[\w.-]+(?::\d+)?|(?:127\.0\.0\.1|localhost):\d+|(?<=--url )[\w.-]+(?::\d+)?)")
NOWHERE = "127.0.0.1:1"
# These are stopped once they listen or have called the simulator, so their counts and durations stay as written.
LISTENERS = {"sim": "--port 0", "serve": "--listen 127.0.0.1:0", "monitor": "--listen 127.0.0.1:0"}
LOADERS = ("bench", "capacity", "compare", "diagnose", "monitor")
CAPS = {r"--requests \S+": "--requests 20", r"--duration \S+": "--requests 20", r"--rate \S+": "--rate 200"}
STAND_INS = {
    r"--cold-start '[^']*'": "--cold-start true",
    r"postgres(?:ql)?://\S+": f"postgresql://{NOWHERE}/shop",
    r" --start-at (?:\"[^\"]*\"|\$\(\(.*?\)\)|\S+)": " --start-at $(date +%s)",
}


def write_sample_run(tailgate: Tailgate, name: str) -> None:
    records = [{"streamed": True, "ttft_ms": 50 + n, "e2e_ms": 90 + n, "input_tokens": 100} for n in range(20)]
    write_run(tailgate.cwd / name, records, start_s=len(list(tailgate.cwd.glob("runs/*"))) * 10)


def write_spans(tailgate: Tailgate, name: str) -> None:
    trace = f"{len(name):032x}"
    times = {"startTimeUnixNano": "1750000000000000000", "endTimeUnixNano": "1750000000100000000"}
    span = {"traceId": trace, "spanId": "1" * 16, "name": "rerank", **times}
    text = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode() + b"\n"
    (tailgate.cwd / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)


def write_vectors(tailgate: Tailgate, name: str) -> None:
    count = len((SAMPLES / "items.csv").read_text().splitlines()) - 1
    header = str({"descr": "<f4", "fortran_order": False, "shape": (count, 2)}).ljust(117).encode() + b"\n"
    values = struct.pack(f"<{2 * count}f", *range(1, 2 * count + 1))
    (tailgate.cwd / name).write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + values)


def write_index(tailgate: Tailgate, name: str) -> None:
    tailgate("index", "--items", "items.csv", "--events", "events.csv", "--out", name, expect=0)


def write_log(tailgate: Tailgate, name: str) -> None:
    shutil.copytree(REPOSITORY / "tests/stored/format-1/log", tailgate.cwd / name)


# Files that are made when a page names them. Those that can be written by hand are in tests/samples.
MADE: dict[str, Callable[[Tailgate, str], None]] = {
    r"runs/(?:baseline|before|after|monday|tuesday)": write_sample_run,
    r"runs/gateway": write_log,
    r"(?:spans|app|model)\.jsonl?(?:\.gz)?": write_spans,
    r"items\.npy": write_vectors,
    r"shop\.idx": write_index,
}


class Reader:
    def __init__(self, tailgate: Tailgate, files: dict[str, str]) -> None:
        """`files` are the page's own YAML files, which win over the samples."""
        self.tailgate = tailgate
        self.files = {path.name: path.read_text() for path in SAMPLES.glob("*.yaml")} | files
        self._sims: list[Sim] = []
        shutil.copytree(SAMPLES, tailgate.cwd, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.yaml"))

    def _turn_to_simulators(self, text: str) -> str:
        def local(address: re.Match[str]) -> str:
            number = list(dict.fromkeys(ADDRESS.findall(text))).index(address[0])
            while len(self._sims) <= number:
                self._sims.append(self.tailgate.sim("--ttft", "1ms", "--itl", "0ms"))
            return self._sims[number].url.removesuffix("/v1")

        text = re.sub(r"(?m)^listen: .*\n| --(?:listen|port) \S+", "", text)
        return ADDRESS.sub(local, text)

    def _provide_files(self, text: str) -> str:
        """Gives the text with that of the YAML files that it names, directly or through another."""
        whole = text
        for name in sorted(set(re.findall(r"[\w-]+\.yaml", text)) & self.files.keys()):
            (self.tailgate.cwd / name).write_text(self._turn_to_simulators(self.files[name]))
            whole += self._provide_files(self.files[name].replace(name, ""))
        for pattern, write in MADE.items():
            for name in re.findall(rf"(?<!--out )\b{pattern}", text):
                if not (self.tailgate.cwd / name).exists():
                    write(self.tailgate, name)
        return whole

    def _environment(self, text: str) -> dict[str, str]:
        keys = dict.fromkeys(re.findall(r"\b[A-Z_]+_KEY\b", text), "a-key-of-the-tests")
        keys |= {"TAILGATE_KEYS": "shop=a-callers-key-of-the-tests", "ALERT_WEBHOOK": f"http://{NOWHERE}/"}
        rank = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1"}
        # Should an address escape the rewriting, it still reaches nothing.
        proxy = {"all_proxy": f"http://{NOWHERE}", "no_proxy": "127.0.0.1"}
        return clean_environment(self.tailgate.cwd) | keys | rank | proxy

    def _is_under_way(self, name: str, process: Process) -> bool:
        if name in LOADERS:
            return any(fetch(sim.port, "/health").json["requests"] for sim in self._sims)
        if name in LISTENERS:
            return "http://" in process.stdout
        return name == "demo" and bool(process.stdout)  # It has a test of its own.

    def _end_simulators(self) -> None:
        while self._sims:
            self._sims.pop().process.stop(signal.SIGKILL)

    def run(self, script: str) -> Result:
        name = re.findall(r"(?<!\S)tailgate ([a-z-]+)", script)[0]
        if name in LOADERS:
            self._end_simulators()  # So that any call is this command's.
        environment = self._environment(self._provide_files(script))
        script = self._turn_to_simulators(script)
        runs_to_end = name in LOADERS and " --out " in script  # A later command may read that run.
        for pattern, replacement in (STAND_INS | (CAPS if runs_to_end else {})).items():
            script = re.sub(pattern, replacement, script)
        script = script.replace(f"tailgate {name}", f'exec "$0" {name} {LISTENERS.get(name, "")}', 1)
        shell = ["bash", "-c", script, self.tailgate.binary]
        with closing(Process(shell, cwd=self.tailgate.cwd, env=environment)) as process:
            if runs_to_end:
                return process.wait()
            wait_for(lambda: not process.running or self._is_under_way(name, process), script, TIME_LIMIT_S)
            return process.stop(signal.SIGINT)
