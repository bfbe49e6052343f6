"""Measures each of the recommender's modes with trained models, for docs/recommend-models.md.

    benchmarks/retail_models.py quality DATA --reranker A.gguf --chat B.gguf --embeddings C.npy
    benchmarks/retail_models.py latency DATA --reranker A.gguf --chat B.gguf --embeddings C.npy

Quality does not depend on the machine's load. Latency does, so measure it on an idle one.
"""

import argparse
import hashlib
import http.client
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from retail import Numbers, Task, ask, measure, own_index, own_server, paired, rank_in, read_tasks
from servers import free_port
from table import replace_in, three_digits

REPOSITORY = Path(__file__).resolve().parents[1]
PAGE = REPOSITORY / "docs/recommend-models.md"
Reply = dict[str, Any]

# A short prompt, since a CPU reads it slowly. A task's request asks for all 20, of which the model names 10.
SETTINGS = {"history": 5, "attributes": [], "picks": 10, "cache": "off"}
WEIGHTS = {"the model's order": 1, "default blend": None}
PATIENT_MS = 300_000
BUDGET_MS = 300
BUDGET_TASKS = 30
TIMED_TASKS = 4
RETRIEVAL_TASKS = 200


@dataclass(frozen=True)
class Mode:
    name: str
    model: Path
    server: Callable[[Path], AbstractContextManager[int]]  # Gives its port.


@dataclass(frozen=True)
class Shop:
    binary: Path
    index: str

    def rank(self, tasks: list[Task], deadline_ms: int, port: int | None = None, **settings: Any) -> list[Reply]:
        """By retrieval alone, unless `port` is that of a model."""
        section = {"index": self.index, **SETTINGS, **{k: v for k, v in settings.items() if v is not None}}
        config: dict[str, Any] = {"recommend": section}
        if port:
            section["route"] = "ranker"
            config["upstreams"] = {"local": f"http://127.0.0.1:{port}/v1"}
            config["routes"] = {"ranker": {"targets": [{"upstream": "local", "model": "ranker"}]}}
        with own_server(self.binary, config) as url:
            return ask(url, tasks, "candidates", {"deadline_ms": deadline_ms})


def call(port: int, path: str, body: bytes | None = None) -> tuple[int, bytes]:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENT_MS / 1000)) as connection:
        connection.request("POST" if body else "GET", path, body, {"content-type": "application/json"})
        reply = connection.getresponse()
        return reply.status, reply.read()


def program(name: str) -> str:
    return subprocess.check_output([REPOSITORY / "scripts/program.sh", name], text=True).strip()


def is_ready(port: int) -> bool:
    with suppress(ConnectionError):
        return call(port, "/v1/models")[0] == 200
    return False


@contextmanager
def serving(command: list[str], port: int, env: dict[str, str] | None = None) -> Iterator[None]:
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_ready(port):
                if server.poll() is not None:
                    sys.exit(f"this ended before it answered: {' '.join(command)}")
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


@contextmanager
def llama_reranker(model: Path) -> Iterator[int]:
    port = free_port()
    command = [program("llama-server"), "--model", str(model), "--host", "127.0.0.1", "--port", str(port)]
    command += ["--reranking", "--ctx-size", "512", "--threads", "1", "--parallel", "1", "--cache-ram", "0"]
    with serving([*command, "--offline", "--no-ui"], port):
        yield port


@contextmanager
def ollama_chat(model: Path) -> Iterator[int]:
    port, ollama = free_port(), program("ollama")
    with tempfile.TemporaryDirectory(prefix="tailgate-ollama-") as home:
        env = {"PATH": os.environ["PATH"], "HOME": home, "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
        Path(home, "Modelfile").write_text(f'FROM "{model.resolve()}"\nPARAMETER num_thread 1\n')
        with serving([ollama, "serve"], port, env):
            subprocess.run([ollama, "create", "ranker"], cwd=home, env=env, check=True, capture_output=True)
            yield port


@contextmanager
def recorder(port: int, folder: Path) -> Iterator[int]:
    """A proxy that asks the model once for each distinct request, so that every blend is of the same replies."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            kept = folder / hashlib.sha256(body).hexdigest()
            status, reply = (200, kept.read_bytes()) if kept.exists() else call(port, self.path, body)
            if status == 200:
                kept.write_bytes(reply)
            self.send_response(status)
            self.send_header("content-type", "text/event-stream" if reply.startswith(b"data:") else "application/json")
            self.send_header("content-length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_: object) -> None:
            pass

    folder.mkdir(parents=True, exist_ok=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield proxy.server_port
        finally:
            proxy.shutdown()


def ndcg(replies: list[Reply], tasks: list[Task]) -> Numbers:
    return measure([rank_in(reply, task) for reply, task in zip(replies, tasks, strict=True)])["ndcg@10"]


def served(replies: list[Reply]) -> str:
    whys = Counter(reply["why"] for reply in replies if reply.get("why", "no_route") != "no_route")
    by_model = sum(reply["served_by"] == "llm" for reply in replies) / len(replies)
    return ", ".join([f"{by_model:.0%}", *(f"{count} `{why}`" for why, count in whys.items())])


def quality_row(name: str, replies: list[Reply], base: Numbers, tasks: list[Task]) -> list[str]:
    ours = ndcg(replies, tasks)
    difference = "{mean:+.3f} ({low:+.3f} to {high:+.3f})".format(**paired(ours, base))
    counts = f"{(ours > base).sum()}, {(ours < base).sum()}"
    return [name, f"{len(tasks):,}", f"{ours.mean():.3f}", f"{base.mean():.3f}", difference, counts, served(replies)]


def quality(plain: Shop, embedded: Shop, modes: list[Mode], flags: argparse.Namespace) -> Iterator[list[str]]:
    yield ["Ranker", "Tasks", "NDCG@10", "Retrieval's", "Difference", "Better, worse", "By the model"]
    tasks = read_tasks(flags.data)
    base = ndcg(plain.rank(tasks, PATIENT_MS), tasks)
    for n in (min(flags.tasks), len(tasks)):
        yield quality_row("Retrieval with vectors", embedded.rank(tasks[:n], PATIENT_MS), base[:n], tasks[:n])
    for place, mode in enumerate(modes):
        with mode.server(mode.model) as model, recorder(model, flags.replies / mode.model.name) as port:
            for n in sorted({min(flags.tasks), flags.tasks[place]}):
                for blend, weight in WEIGHTS.items():
                    replies = plain.rank(tasks[:n], PATIENT_MS, port, mode=mode.name, model_weight=weight)
                    yield quality_row(f"`{mode.name}`, {blend}", replies, base[:n], tasks[:n])


def times(replies: list[Reply]) -> list[str]:
    totals = [reply["timings_ms"]["total"] for reply in replies]
    return [f"{three_digits(statistics.median(totals))} ms", f"{three_digits(max(totals))} ms"]


def latency(plain: Shop, embedded: Shop, modes: list[Mode], flags: argparse.Namespace) -> Iterator[list[str]]:
    yield ["Ranker", "Deadline", "Tasks", "Median", "Slowest", "By the model"]
    tasks = read_tasks(flags.data)

    def row(name: str, deadline_ms: int, replies: list[Reply]) -> list[str]:
        deadline = "ample" if deadline_ms == PATIENT_MS else f"{deadline_ms} ms"
        return [name, deadline, str(len(replies)), *times(replies), served(replies)]

    for name, shop in (("Retrieval", plain), ("Retrieval with vectors", embedded)):
        yield row(name, BUDGET_MS, shop.rank(tasks[:RETRIEVAL_TASKS], BUDGET_MS))
    for mode in modes:
        with mode.server(mode.model) as port:
            _warm_up, *timed = plain.rank(tasks[: 1 + TIMED_TASKS], PATIENT_MS, port, mode=mode.name)
            yield row(f"`{mode.name}`", PATIENT_MS, timed)
            hurried = plain.rank(tasks[-BUDGET_TASKS:], BUDGET_MS, port, mode=mode.name)
            yield row(f"`{mode.name}`", BUDGET_MS, hurried)


def print_table(rows: Iterator[list[str]]) -> str:
    """Prints each row as it comes, since one can take minutes."""
    lines: list[str] = []
    for cells in rows:
        for line in [cells] if lines else [cells, ["---"] * len(cells)]:
            lines.append(f"| {' | '.join(line)} |")
            print(lines[-1], flush=True)
    return "\n".join(lines)


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["quality", "latency"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--reranker", type=Path, required=True, help="a cross-encoder's GGUF file")
    parser.add_argument("--chat", type=Path, required=True, help="a chat model's GGUF file")
    parser.add_argument("--embeddings", type=Path, required=True, help="vectors in the order of items.csv")
    parser.add_argument("--binary", type=Path, default=REPOSITORY / "build/tailgate")
    parser.add_argument("--tasks", type=int, nargs=3, default=[200, 40, 20], help="for rerank, logprobs and json")
    parser.add_argument("--replies", type=Path, default=REPOSITORY / "build/replies", help="keeps the models' replies")
    parser.add_argument("--write", action="store_true", help="put the table into docs/recommend-models.md")
    return parser.parse_args()


def main() -> None:
    flags = parse_flags()
    binary = flags.binary.resolve()
    modes = [
        Mode("rerank", flags.reranker, llama_reranker),
        Mode("logprobs", flags.chat, ollama_chat),
        Mode("json", flags.chat, ollama_chat),
    ]
    with own_index(binary, flags.data, None) as plain, own_index(binary, flags.data, flags.embeddings) as embedded:
        study = quality if flags.what == "quality" else latency
        table = print_table(study(Shop(binary, plain), Shop(binary, embedded), modes, flags))
    if flags.write:
        PAGE.write_text(replace_in(PAGE.read_text(), table, f"<!-- {flags.what} -->"))


if __name__ == "__main__":
    main()
