"""Whether every recommendation arrives by its deadline, at 200 sessions at once, whatever the model does."""

import json
import random
import tempfile
from pathlib import Path

from accuracy import BenchmarkError
from rig import Rig, pinned, run_to_end
from servers import announcing
from table import Figure

DEADLINE_MS = 300
SESSIONS = 200
ITEMS = 5000
K = 10
# The simulator ranks validly, so to babble it is made to spend every token on reasoning.
MODELS = {
    "hangs": ("--ttft", "1h"),
    "fails": ("--ttft", "50ms", "--error-rate", "100%"),
    "babbles": ("--ttft", "20ms", "--itl", "4ms", "--reasoning-tokens", 1000),
    "is well, but 20% hang": ("--ttft", "50ms", "--itl", "2ms", "--stall-rate", "20%", "--stall", "1h"),
}
# A new gateway has not learnt to skip the model, so each burst has all of its deadlines fall together.
BURSTS = 3
STEADY_S = 3


def write_shop(rig: Rig, folder: Path, seed: int) -> None:
    draw = random.Random(seed)
    items = (f"{item},item {item % 97} of kind {item % 89},{item % 50}" for item in range(ITEMS))
    (folder / "items.csv").write_text("\n".join(["item_id,title,price", *items]))
    events = (f"{number // 40},{draw.randrange(ITEMS)},{1700000000 + number}" for number in range(100_000))
    (folder / "events.csv").write_text("\n".join(["user_id,item_id,timestamp", *events]))
    tasks = ({"history": draw.sample(range(ITEMS), 30), "cart": draw.sample(range(ITEMS), 3)} for _ in range(2000))
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    files = ("--items", folder / "items.csv", "--events", folder / "events.csv", "--out", folder / "shop.idx")
    run_to_end(pinned(rig.client_core, rig.program("tailgate"), "index", *files), "tailgate index")


def times_ms(rig: Rig, folder: Path, model_port: int, *load: object) -> list[float]:
    """By the caller's clock. Fails unless each reply was a ranking; the tests check what the rankings hold."""
    config = {
        "listen": "127.0.0.1:0",
        "upstreams": {"model": f"http://127.0.0.1:{model_port}/v1"},
        "routes": {"ranker": {"targets": ["model"]}},
        "recommend": {"index": "shop.idx", "route": "ranker", "deadline": f"{DEADLINE_MS}ms", "cache": "off", "k": K},
    }
    (folder / "shop.yaml").write_text(json.dumps(config))
    tailgate = rig.program("tailgate")
    with (
        tempfile.TemporaryDirectory(dir=folder) as out,
        announcing(pinned(rig.client_core, tailgate, "serve", "--config", folder / "shop.yaml")) as gateway,
    ):
        target = ("--url", f"http://127.0.0.1:{gateway.port}/v1/recommend", "--dataset", folder / "tasks.jsonl")
        flags = ("--concurrency", SESSIONS, "--warmup", 0, "--threads", 1, "--out", out, *load)
        run_to_end(pinned(rig.server_core, tailgate, "bench", *target, *flags), "tailgate bench")
        records = [json.loads(line) for file in Path(out).glob("requests*.jsonl") for line in file.open()]
    if not records or any(record["outcome"] != "ok" or not record.get("served_by") for record in records):
        raise BenchmarkError("a request to the recommender got no ranking")
    return [record["e2e_ms"] for record in records]


def figures(rig: Rig, seed: int) -> list[Figure]:
    results = []
    with tempfile.TemporaryDirectory(prefix="tailgate-benchmark-") as name:
        write_shop(rig, Path(name), seed)
        for behaviour, flags in MODELS.items():
            sim = pinned(rig.server_core, rig.program("tailgate"), "sim", "--port", 0, "--seed", seed, *flags)
            with announcing(sim) as model:
                times = times_ms(rig, Path(name), model.port, "--duration", f"{STEADY_S}s")
                for _ in range(BURSTS):
                    times += times_ms(rig, Path(name), model.port, "--requests", SESSIONS)
            load = f"{SESSIONS} sessions; the model {behaviour} (simulated)"
            results += [
                Figure(load, "Slowest reply", max(times), " ms", DEADLINE_MS),
                Figure(load, "Replies past the deadline", sum(ms > DEADLINE_MS for ms in times), "", 0),
            ]
    return results
