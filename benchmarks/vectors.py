"""Measures vector search beside FAISS, and the recommender but for its model. docs/vectors.md gives the method."""

import argparse
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

import machine
import table
from accuracy import BenchmarkError

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "vectors.md"
BEGIN = "<!-- begin: written by benchmarks/vectors.py -->"
DIMENSIONS, K = 384, 20
HELD_OUT, SESSIONS, WARM_UP = 1000, 2000, 200
WORDS = 20_000
PIPELINE_TRIALS = 7
GRAPH_MOST_ITEMS = 200_000  # A larger one takes too long to build.

Vectors = NDArray[np.float32]
Items = NDArray[np.int64]


def unit(vectors: Vectors) -> Vectors:
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def structureless(count: int) -> Vectors:
    return np.random.default_rng(1).standard_normal((count, DIMENSIONS), dtype=np.float32)


def clustered(count: int) -> Vectors:
    """Around 2,000 topics, with more noise than topic, and with variance falling off by axis as in trained models."""
    random = np.random.default_rng(2)
    vectors = structureless(count)
    topics = 0.7 * random.standard_normal((2000, DIMENSIONS), dtype=np.float32)
    vectors += topics[random.integers(len(topics), size=count)]
    vectors /= np.sqrt(np.arange(DIMENSIONS, dtype=np.float32) + 8)
    return vectors


@dataclass(frozen=True)
class Catalogue:
    name: str
    items: Vectors
    queries: Vectors
    truth: Items

    @staticmethod
    def of(name: str, vectors: Vectors) -> "Catalogue":
        """The queries are held-out vectors, and in turn with them the sums of three."""
        items, single = unit(vectors)[:-HELD_OUT], vectors[-HELD_OUT:]
        summed = unit(single + np.roll(single, 1, axis=0) + np.roll(single, 2, axis=0))
        queries = np.stack([single, summed], axis=1).reshape(2 * HELD_OUT, -1)
        nearest = [np.argpartition(part @ items.T, -K)[:, -K:].copy() for part in np.array_split(queries, 20)]
        return Catalogue(f"{len(items):,} {name}", items, queries, np.vstack(nearest))

    def recall(self, found: Any) -> float:
        """Of the first queries, as many as there are answers."""
        return float(np.mean([len(set(a) & set(b)) / K for a, b in zip(found, self.truth, strict=False)]))


@dataclass(frozen=True)
class Result:
    engine: str
    recall: float
    times_ms: list[float]
    build_s: float
    size_bytes: int

    def cells(self) -> list[str]:
        build, size = f"{self.build_s:.0f} s", f"{self.size_bytes / 1e6:,.0f} MB"
        return [self.engine, f"{self.recall:.3f}", *percentiles(self.times_ms), build, size]


def percentiles(times_ms: list[float]) -> list[str]:
    return [f"{table.three_digits(ms)} ms" for ms in np.percentile(times_ms, [50, 99], method="inverted_cdf")]


def popular(random: np.random.Generator, count: int, shape: Any) -> Any:
    """Numbers under `count`, of which a few are drawn very often."""
    return (count ** random.random(shape)).astype(np.int64) - 1


def write_shop(catalogue: Catalogue, folder: Path) -> None:
    random, count = np.random.default_rng(3), len(catalogue.items)
    with (folder / "items.csv").open("w") as items:
        items.write("item_id,title,in_stock\n")
        for item, words in enumerate(popular(random, WORDS, (count, 5)).tolist()):
            items.write(f"{item},{' '.join(f'w{word}' for word in words)},{'true' if item % 5 else 'false'}\n")
    with (folder / "events.csv").open("w") as events:
        events.write("user_id,item_id,timestamp,basket_id\n")
        for at, item in enumerate(popular(random, count, 500_000).tolist()):
            events.write(f"{at // 20},{item},{1_700_000_000 + at},{at // 5}\n")
    np.save(folder / "items.npy", catalogue.items)
    np.save(folder / "queries.npy", catalogue.queries)


def measure_tailgate(build: Path, catalogue: Catalogue, folder: Path) -> Result:
    def run(*command: object) -> str:
        return subprocess.check_output([str(part) for part in command], cwd=folder, text=True)

    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    inputs = ("--items", "items.csv", "--events", "events.csv", "--embeddings", "items.npy")
    run(build / "tailgate", "index", *inputs, "--out", "shop.idx")
    build_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s
    study = json.loads(run(build / "benchmarks/study_vectors", "shop.idx", "queries.npy", len(catalogue.queries), K))
    recall = catalogue.recall([search["items"] for search in study["searches"]])
    times_ms = [search["ms"] for search in study["searches"]]
    return Result(
        f"Tailgate, {study['probes']} of {study['lists']} lists", recall, times_ms, build_s, study["size_bytes"]
    )


def timed(index: Any, queries: Vectors) -> tuple[list[Items], list[float]]:
    found, times_ms = [], []
    for query in queries[:, None]:
        start_ns = time.perf_counter_ns()
        _, items = index.search(query, K)
        times_ms.append((time.perf_counter_ns() - start_ns) / 1e6)
        found.append(items[0])
    return found, times_ms


def measure_faiss(catalogue: Catalogue, recipe: str, sweeps: list[list[str]], goal: float) -> Result:
    """With the quickest setting that reaches the goal, or else the one that comes nearest. Effort rises in a sweep."""
    start_s = time.process_time()
    index = faiss.index_factory(catalogue.items.shape[1], recipe, faiss.METRIC_INNER_PRODUCT)
    index.train(catalogue.items[:80_000])
    index.add(catalogue.items)
    build_s = time.process_time() - start_s
    settings: Any = faiss.ParameterSpace()  # Its type stub is wrong.
    tried = []
    for sweep in sweeps:
        for setting in sweep:
            settings.set_index_parameters(index, setting)
            found, times_ms = timed(index, catalogue.queries[:WARM_UP])
            tried.append((-min(catalogue.recall(found), goal), float(np.median(times_ms)), setting))
            if catalogue.recall(found) >= goal:
                break
    best = min(tried)[2]
    settings.set_index_parameters(index, best)
    found, times_ms = timed(index, catalogue.queries)
    return Result(
        f"FAISS {recipe} {best}", catalogue.recall(found), times_ms, build_s, len(faiss.serialize_index(index))
    )


def rivals(catalogue: Catalogue, goal: float, with_graph: bool) -> Iterator[Result]:
    count, dimensions = catalogue.items.shape
    lists = int(2 * count**0.5)
    steps = sorted({round(1.3**power) for power in range(8, 30)})
    probes = [*(step for step in steps if step < lists), lists]
    sweeps = [[f"nprobe={step},k_factor_rf={factor}" for step in probes] for factor in (2, 4, 10)]
    yield measure_faiss(catalogue, f"RR{dimensions},IVF{lists},PQ{dimensions // 2}x4fs,RFlat", sweeps, goal)
    if with_graph and count <= GRAPH_MOST_ITEMS:
        yield measure_faiss(catalogue, "HNSW32", [[f"efSearch={step}" for step in steps if step >= K]], goal)


@contextmanager
def listening(*command: object) -> Iterator[int]:
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.PIPE, text=True) as server:
        try:
            ports = (re.search(r":(\d+)/v1", line) for line in server.stdout or ())
            if not (port := next(filter(None, ports), None)):
                raise BenchmarkError(f"tailgate {command[1]} did not start")
            yield int(port[1])
        finally:
            server.terminate()


def sessions(count: int) -> Iterator[dict[str, object]]:
    random = np.random.default_rng(4)
    for number in range(WARM_UP + SESSIONS):
        items = popular(random, count, 22).tolist()
        query = {"query": "w{} w{}".format(*popular(random, WORDS, 2))} if number % 3 == 0 else {}
        yield {"history": items[:20], "cart": items[20:], "filter": {"in_stock": True}, **query}


@dataclass(frozen=True)
class PipelineTrial:
    inside_ms: list[float]
    outside_ms: list[float]
    model_share: float


def try_pipeline(build: Path, count: int, folder: Path) -> PipelineTrial:
    """A simulated model answers at once, so that prompts are written and replies read."""
    inside_ms, outside_ms, by_model = [], [], 0
    with listening(build / "tailgate", "sim", "--port", 0, "--ttft", 0, "--itl", 0) as model_port:
        config = {
            "listen": "127.0.0.1:0",
            "upstreams": {"sim": {"url": f"http://127.0.0.1:{model_port}/v1"}},
            "routes": {"ranker": {"targets": [{"upstream": "sim"}]}},
            "recommend": {"index": str(folder / "shop.idx"), "route": "ranker", "cache": "off"},
        }
        (folder / "serve.yaml").write_text(json.dumps(config))
        with (
            listening(build / "tailgate", "serve", "--config", folder / "serve.yaml") as port,
            closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection,
        ):
            for number, body in enumerate([json.dumps(session).encode() for session in sessions(count)]):
                start_ns = time.perf_counter_ns()
                connection.request("POST", "/v1/recommend", body)
                text = connection.getresponse().read()
                took_ms, reply = (time.perf_counter_ns() - start_ns) / 1e6, json.loads(text)
                if "timings_ms" not in reply:
                    raise BenchmarkError(f"the recommender answered {text!r}")
                if number >= WARM_UP:
                    inside_ms.append(reply["timings_ms"]["total"] - reply["timings_ms"]["infer"])
                    outside_ms.append(took_ms - reply["timings_ms"]["infer"])
                    by_model += reply["served_by"] == "llm"
    return PipelineTrial(inside_ms, outside_ms, by_model / SESSIONS)


def over_trials(trials_ms: list[list[float]]) -> list[str]:
    """The median trial's p50 and p99, the second with its range."""
    p50, p99 = np.percentile(trials_ms, [50, 99], axis=1, method="inverted_cdf")
    median, lowest, highest = map(table.three_digits, (float(np.median(p99)), p99.min(), p99.max()))
    return [f"{table.three_digits(float(np.median(p50)))} ms", f"{median} ms ({lowest} to {highest})"]


def measure_pipeline(build: Path, count: int, folder: Path) -> list[str]:
    trials = [try_pipeline(build, count, folder) for _ in range(PIPELINE_TRIALS)]
    return [
        *over_trials([trial.inside_ms for trial in trials]),
        *over_trials([trial.outside_ms for trial in trials]),
        f"{min(trial.model_share for trial in trials):.1%}",
    ]


def catalogues(options: argparse.Namespace) -> Iterator[Catalogue]:
    if options.vectors:
        yield Catalogue.of(options.vectors.stem, np.load(options.vectors).astype(np.float32))
        return
    yield Catalogue.of("clustered", clustered(options.items[0] + HELD_OUT))
    yield Catalogue.of("structureless", structureless(options.items[0] + HELD_OUT))
    for count in options.items[1:]:
        yield Catalogue.of("clustered", clustered(count + HELD_OUT))


def markdown(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, ["---"] * len(headings), *rows])


def measure(options: argparse.Namespace) -> str:
    build = options.build.resolve()
    faiss.omp_set_num_threads(1)
    searches, pipelines = [], []
    for catalogue in catalogues(options):
        print(catalogue.name, file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="tailgate-benchmark-") as folder:
            write_shop(catalogue, Path(folder))
            ours = measure_tailgate(build, catalogue, Path(folder))
            pipelines.append([catalogue.name, *measure_pipeline(build, len(catalogue.items), Path(folder))])
        # Without structure, a graph has to visit most of its nodes.
        others = [] if options.alone else rivals(catalogue, ours.recall - 0.005, "structureless" not in catalogue.name)
        searches += [[catalogue.name, *result.cells()] for result in (ours, *others)]
    return "\n\n".join(
        [
            markdown(["Items", "Index", "Recall@20", "p50", "p99", "Build (CPU)", "Size"], searches),
            markdown(["Items", "Pipeline p50", "p99", "At the client p50", "p99", "Model used"], pipelines),
            f"{machine.describe(str(build / 'tailgate'))} FAISS {faiss.__version__}.",
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "release", help="the CMake build folder")
    parser.add_argument("--items", type=int, nargs="+", default=[100_000, 1_000_000], help="sizes of catalogue")
    parser.add_argument("--vectors", type=Path, help="a .npy file of your own, in place of simulated vectors")
    parser.add_argument("--alone", action="store_true", help="leave FAISS out")
    parser.add_argument("--write", action="store_true", help="rewrite the tables in docs/vectors.md")
    options = parser.parse_args()
    try:
        results = measure(options)
        print(results)
        if options.write:
            PAGE.write_text(table.replace_in(PAGE.read_text(encoding="utf-8"), results, BEGIN), encoding="utf-8")
    except (BenchmarkError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
