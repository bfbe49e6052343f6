"""Measures ranking quality on the Online Retail tasks through `tailgate serve`, beside popularity and item-kNN.

    benchmarks/retail.py DATA [--embeddings FILE.npy]    builds an index and serves retrieval alone
    benchmarks/retail.py DATA --url http://127.0.0.1:8080 --deadline-ms 5000    asks a running server

DATA holds items.csv, events.csv and tasks.jsonl; docs/index.md says how they are made.
"""

import argparse
import csv
import http.client
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray

Task = dict[str, Any]
Numbers = NDArray[np.float64]
SCOPES = ["candidates", "catalogue"]
MEASURES = ["ndcg@10", "mrr", "hit@10"]
KNN_HISTORY = 5


class Baselines:
    """Popularity counts baskets. Item-kNN sums basket cosines over the cart and the end of the history."""

    def __init__(self, data: Path) -> None:
        with (data / "items.csv").open(newline="", encoding="utf-8") as file:
            ids = sorted(row["item_id"] for row in csv.DictReader(file))
        self.place = {item: place for place, item in enumerate(ids)}
        baskets = defaultdict(set)
        with (data / "events.csv").open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                baskets[row["basket_id"]].add(self.place[row["item_id"]])
        self.together = np.zeros((len(ids), len(ids)), dtype=np.float32)
        for basket in map(list, baskets.values()):
            self.together[np.ix_(basket, basket)] += 1
        self.popularity = self.together.diagonal().astype(np.float64)

    def places(self, ids: list[str]) -> list[int]:
        return sorted({self.place[item] for item in ids})

    def knn(self, task: Task) -> Numbers:
        seeds = self.places(task["cart"] + task["history"][-KNN_HISTORY:])
        counts = np.maximum(self.popularity, 1)
        return np.asarray((self.together[seeds] / np.sqrt(np.outer(counts[seeds], counts))).sum(axis=0))

    def rank(self, scores: Numbers, task: Task, scope: str) -> float:
        """Ties go to the lower id."""
        rivals = np.full(len(scores), scope == "catalogue")
        rivals[self.places(task["history"] + task["cart"])] = False
        rivals[self.places(task["candidates"])] = True
        target = self.place[relevant(task)]
        ahead = (scores > scores[target]) | ((scores == scores[target]) & (np.arange(len(scores)) < target))
        return float(1 + (ahead & rivals).sum())


def relevant(task: Task) -> str:
    wanted = task["relevant"]
    return str(wanted[0] if isinstance(wanted, list) else wanted)


def read_tasks(data: Path) -> list[Task]:
    return [json.loads(line) for line in (data / "tasks.jsonl").read_text().splitlines()]


@contextmanager
def own_index(binary: Path, data: Path, embeddings: Path | None) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="tailgate-retail-") as folder:
        index = str(Path(folder, "retail.idx"))
        inputs = [f"--items={data / 'items.csv'}", f"--events={data / 'events.csv'}"]
        inputs += [f"--embeddings={embeddings}"] if embeddings else []
        subprocess.run([binary, "index", *inputs, "--out", index], check=True, stdout=subprocess.DEVNULL)
        yield index


@contextmanager
def own_server(binary: Path, config: dict[str, Any]) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="tailgate-retail-") as folder:
        path = Path(folder, "serve.yaml")
        path.write_text(json.dumps({"listen": "127.0.0.1:0", **config}))
        command = [str(binary), "serve", "--config", str(path)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
            try:
                addresses = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stdout or [])
                address = next(filter(None, addresses), None)
                if not address:
                    sys.exit("the server did not start")
                yield address[0]
            finally:
                server.terminate()


def ask(url: str, tasks: list[Task], scope: str, extra: dict[str, Any]) -> list[dict[str, Any]]:
    replies = []
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=600)) as connection:
        for task in tasks:
            body = {"history": task["history"], "cart": task["cart"], **extra}
            if scope == "candidates":
                body |= {"candidates": task["candidates"], "k": len(task["candidates"])}
            connection.request("POST", "/v1/recommend", json.dumps(body), {"content-type": "application/json"})
            reply = connection.getresponse()
            if reply.status != 200:
                sys.exit(f"the server answered {reply.status}: {reply.read().decode()}")
            replies.append(json.load(reply))
    return replies


def rank_in(reply: dict[str, Any], task: Task) -> float:
    """An item beyond the list adds nothing to MRR. The baselines have no such cut-off, which favours them."""
    items = reply["ranked_items"]
    return float(items.index(relevant(task)) + 1) if relevant(task) in items else np.inf


def measure(ranks: list[float]) -> dict[str, Numbers]:
    rank = np.array(ranks)
    return dict(zip(MEASURES, [(rank <= 10) / np.log2(rank + 1), 1 / rank, (rank <= 10).astype(float)], strict=True))


def paired(ours: Numbers, theirs: Numbers) -> dict[str, float]:
    """The mean difference over the same tasks, with its 95% interval."""
    difference = ours - theirs
    mean, margin = float(difference.mean()), float(1.96 * difference.std(ddof=1) / np.sqrt(len(difference)))
    return {"mean": mean, "low": mean - margin, "high": mean + margin}


def judge(baselines: Baselines, tasks: list[Task], scope: str, replies: list[dict[str, Any]]) -> dict[str, Any]:
    rankers = {
        "popularity": measure([baselines.rank(baselines.popularity, task, scope) for task in tasks]),
        "item-kNN": measure([baselines.rank(baselines.knn(task), task, scope) for task in tasks]),
        "tailgate": measure([rank_in(reply, task) for reply, task in zip(replies, tasks, strict=True)]),
    }
    totals = [reply["timings_ms"]["total"] for reply in replies]
    return {
        "means": {name: {key: float(each[key].mean()) for key in MEASURES} for name, each in rankers.items()},
        "gain_over_knn": {key: paired(rankers["tailgate"][key], rankers["item-kNN"][key]) for key in MEASURES},
        "served_by": Counter(reply["served_by"] for reply in replies),
        "total_ms": {f"p{p}": float(np.percentile(totals, p, method="inverted_cdf")) for p in (50, 99)},
    }


def show(scope: str, result: dict[str, Any]) -> None:
    print(f"\n| {scope} | {' | '.join(MEASURES)} |\n| --- | --- | --- | --- |")
    for name, means in result["means"].items():
        print(f"| {name} | {' | '.join(f'{mean:.4f}' for mean in means.values())} |")
    gains = ("{mean:+.3f} ({low:+.3f} to {high:+.3f})".format(**gain) for gain in result["gain_over_knn"].values())
    print(f"| gain over item-kNN | {' | '.join(gains)} |\n")
    print(f"served by {dict(result['served_by'])}; total ms {result['total_ms']}")


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--binary", type=Path, default=Path(__file__).resolve().parents[1] / "build/tailgate")
    parser.add_argument("--embeddings", type=Path, help="vectors for the index, in the order of items.csv")
    parser.add_argument("--url", help="a running server, over plain HTTP, in place of one of our own")
    parser.add_argument("--deadline-ms", type=float, help="sent with each request")
    parser.add_argument("--tasks", type=int, help="only the first so many")
    parser.add_argument("--scope", choices=SCOPES, help="only this one")
    parser.add_argument("--k", type=int, default=100, help="the length of a list from the whole catalogue")
    parser.add_argument("--json", action="store_true")
    return parser.parse_args()


def main() -> None:
    flags = parse_flags()
    tasks = read_tasks(flags.data)[: flags.tasks]
    baselines = Baselines(flags.data)
    extra = {"k": flags.k} | ({"deadline_ms": flags.deadline_ms} if flags.deadline_ms else {})
    with ExitStack() as stack:
        url, binary = flags.url, flags.binary.resolve()
        if not url:
            index = stack.enter_context(own_index(binary, flags.data, flags.embeddings))
            url = stack.enter_context(own_server(binary, {"recommend": {"index": index}}))
        scopes = [flags.scope] if flags.scope else SCOPES
        results = {scope: judge(baselines, tasks, scope, ask(url, tasks, scope, extra)) for scope in scopes}
    if flags.json:
        print(json.dumps({"tasks": len(tasks), **results}, indent=2))
        return
    for scope, result in results.items():
        show(scope, result)


if __name__ == "__main__":
    main()
