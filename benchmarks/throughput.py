"""How many whole replies a second Tailgate takes and records on one core, beside wrk."""

import json
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from accuracy import BenchmarkError
from machine import system_program
from rig import Rig, in_turn, pinned, run_to_end
from servers import announcing
from table import Figure

CONNECTIONS = 64
RATIO_GOAL = 0.8
# As large as a request of Tailgate's with 100 tokens. A script that only sets these costs wrk nothing for each request.
BODY = json.dumps({"model": "instant", "messages": [{"role": "user", "content": "word " * 90}], "max_tokens": 100})
WRK_SCRIPT = f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = [[{BODY}]]\n'

# Given the meter's command, the URL, the seconds and a scratch folder, a client gives its replies and their rate.
Client = Callable[[list[str], str, int, Path], tuple[int, float]]


@dataclass(frozen=True)
class Pace:
    per_s: float
    cpu_each_us: float


def tailgate(program: str, meter: list[str], url: str, seconds: int, scratch: Path) -> tuple[int, float]:
    load = ("--concurrency", CONNECTIONS, "--duration", f"{seconds}s", "--warmup", 0, "--threads", 1, "--no-stream")
    flags = ("--url", url, "--model", "instant", "--input-tokens", 100, "--output-tokens", 100, *load)
    run_to_end([*meter, program, "bench", *map(str, flags), "--out", str(scratch / "run")], "tailgate")
    summary = json.loads((scratch / "run" / "summary.json").read_text(encoding="utf-8"))
    records = 0
    for file in scratch.glob("run/requests*.jsonl"):
        with file.open("rb") as lines:
            records += sum(1 for _ in lines)
    if records != summary["requests"]["ok"]:
        raise BenchmarkError(f"tailgate wrote {records} records, of which {summary['requests']['ok']} are ok")
    return records, records / summary["window"]["duration_s"]


def wrk(meter: list[str], url: str, seconds: int, scratch: Path) -> tuple[int, float]:
    (scratch / "post.lua").write_text(WRK_SCRIPT)
    flags = ("-t", 1, "-c", CONNECTIONS, "-d", seconds, "-s", scratch / "post.lua")
    said = run_to_end([*meter, system_program("wrk"), *map(str, flags), url], "wrk")
    counts = re.search(r"(\d+) requests in .*Requests/sec: +([\d.]+)", said, re.DOTALL)
    if not counts or "errors" in said or "Non-2xx" in said:
        raise BenchmarkError(f"wrk did not get every reply:\n{said}")
    return int(counts[1]), float(counts[2])


def pace_of(client: Client, rig: Rig, seconds: int) -> Pace:
    with (
        tempfile.TemporaryDirectory(prefix="tailgate-benchmark-") as folder,
        announcing(pinned(rig.server_core, rig.program("benchmarks/instant_server"))) as server,
    ):
        usage = Path(folder, "usage")
        meter = pinned(rig.client_core, rig.program("benchmarks/meter"), usage)
        replies, per_s = client(meter, f"http://127.0.0.1:{server.port}/v1/chat/completions", seconds, Path(folder))
        answered = int(server.process.communicate()[0])
        if not 0 <= answered - replies <= CONNECTIONS:
            raise BenchmarkError(f"a client counted {replies} replies, and the server {answered}")
        return Pace(per_s, int(usage.read_text().split()[0]) / replies)


def figures(rig: Rig, seconds: int, trial: int) -> list[Figure]:
    clients: list[Client] = [partial(tailgate, rig.program("tailgate")), wrk]
    ours, theirs = in_turn(trial, [partial(pace_of, client, rig, seconds) for client in clients])
    load = "Whole replies, at once"
    return [
        Figure(load, "Requests per second", ours.per_s, ""),
        Figure(load, "Requests per second, wrk", theirs.per_s, ""),
        Figure(load, "Requests per second, ratio", ours.per_s / theirs.per_s, "×", floor=RATIO_GOAL),
        Figure(load, "CPU per request", ours.cpu_each_us, " µs"),
        Figure(load, "CPU per request, wrk", theirs.cpu_each_us, " µs"),
    ]
