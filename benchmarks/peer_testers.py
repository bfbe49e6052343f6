"""Runs other LLM load testers on Tailgate's work, each with the settings that suit it best on one core."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import peer_reports
from accuracy import BenchmarkError, Served
from peer_reports import KEY_MARK, Reported
from process_watch import watching
from rig import Rig

PROGRAM_SCRIPT = Path(__file__).resolve().parent.parent / "scripts" / "program.sh"
PROMPT_WORDS = 95  # With the key, about 100 tokens.
OFFLINE = ["HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1", "VLLM_NO_USAGE_STATS=1", "DO_NOT_TRACK=1"]


@dataclass(frozen=True)
class Work:
    """Prompts come from a file and token counts from the server, so no tester tokenizes while it measures."""

    url: str
    streams: int
    tokens: int
    folder: Path

    def write_prompts(self, row: Callable[[str, str], dict[str, object]]) -> str:
        path = self.folder / "prompts.jsonl"
        rows = (row(str(key), f"{KEY_MARK}{key}{' word' * PROMPT_WORDS}") for key in range(self.streams))
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(path)

    def write_tokenizer(self) -> str:
        """The smallest there is, for those that insist on one. Offline, AIPerf looks only in the hub's cache."""
        model, revision = self.folder / ".cache/huggingface/hub/models--truth", "0" * 40
        vocabulary = {"type": "WordLevel", "vocab": {"?": 0, "word": 1}, "unk_token": "?"}
        tokenizer = {"added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": vocabulary}
        for name, text in {
            "refs/main": revision,
            f"snapshots/{revision}/tokenizer.json": json.dumps(tokenizer),
            f"snapshots/{revision}/tokenizer_config.json": json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}),
        }.items():
            (model / name).parent.mkdir(parents=True, exist_ok=True)
            (model / name).write_text(text)
        return str(model / "snapshots" / revision)


def aiperf_command(program: str, work: Work) -> list[str]:
    prompts = work.write_prompts(lambda key, text: {"session_id": key, "text": text, "output_length": work.tokens})
    work.write_tokenizer()
    return [
        *("AIPERF_DATASET_PREFORMAT_PAYLOADS=true", "AIPERF_SERVICE_EVENT_LOOP_HEALTH_ENABLED=false"),
        *(program, "profile", "--url", work.url, "--model", "truth", "--endpoint-type", "chat", "--streaming"),
        *("--input-file", prompts, "--custom-dataset-type", "single_turn", "--use-server-token-count"),
        *("--concurrency", str(work.streams), "--request-count", str(work.streams)),
        *("--warmup-request-count", str(work.streams)),
        *("--workers-max", "1", "--record-processors", "1"),
        *("--ui-type", "none", "--no-gpu-telemetry", "--no-server-metrics", "--log-level", "warning"),
        *("--artifact-dir", str(work.folder), "--profile-export-prefix", "report"),
    ]


def guidellm_command(program: str, work: Work) -> list[str]:
    prompts = work.write_prompts(lambda _, text: {"prompt": text, "output_tokens_count": work.tokens})
    return [
        "GUIDELLM__MAX_WORKER_PROCESSES=1",
        *(program, "run", "--backend", f"kind=openai_http,target={work.url},model=truth,validate_backend=false"),
        *("--data", f"kind=json_file,path={prompts}"),
        *("--profile", f"kind=concurrent,streams={work.streams}"),
        *("--constraint", f"kind=max_requests,count={work.streams}"),
        *("--disable-console", "--output", f"kind=json,path={work.folder}/report.json"),
    ]


def vllm_shared_command(program: str, work: Work) -> list[str]:
    prompts = work.write_prompts(lambda _, text: {"prompt": text})
    return [
        *(program, "bench", "serve", "--base-url", work.url, "--model", "truth"),
        *("--backend", "openai-chat", "--endpoint", "/v1/chat/completions"),
        *("--dataset-name", "custom", "--dataset-path", prompts, "--custom-output-len", str(work.tokens)),
        *("--skip-chat-template", "--disable-shuffle"),
        *("--num-prompts", str(work.streams), "--request-rate", "inf"),
        *("--num-warmups", str(work.streams), "--ready-check-timeout-sec", "0", "--disable-tqdm"),
        *("--save-result", "--save-detailed", "--result-dir", str(work.folder), "--result-filename", "report.json"),
    ]


def vllm_command(program: str, work: Work) -> list[str]:
    return [*vllm_shared_command(program, work), "--skip-tokenizer-init"]


def vllm_rust_command(program: str, work: Work) -> list[str]:
    return [*vllm_shared_command(program, work), "--tokenizer", work.write_tokenizer()]


@dataclass(frozen=True)
class Kind:
    name: str
    package: str  # its name in program.sh
    command: Callable[[str, Work], list[str]]  # environment settings, then the command line
    report: str  # the file that it writes
    read: Callable[[str], list[Reported]]
    inner_program: str | None = None  # one that the package keeps among its modules
    warms_up: bool = True  # with a request on each stream, which opens its connections as Tailgate does ahead


KINDS = [
    Kind("AIPerf", "aiperf", aiperf_command, "report.jsonl", peer_reports.read_aiperf),
    # Its warm-up does not end before the rest begins, and it errs more among those streams than on new connections.
    Kind("GuideLLM", "guidellm", guidellm_command, "report.json", peer_reports.read_guidellm, warms_up=False),
    Kind("vllm bench serve", "vllm", vllm_command, "report.json", peer_reports.read_vllm),
    # What VLLM_USE_RUST_BENCH=1 hands over to. Started directly, it is not charged for Python's memory.
    Kind("vllm bench serve, Rust", "vllm", vllm_rust_command, "report.json", peer_reports.read_vllm, "vllm/vllm-rs"),
]


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    program: Path
    modules: Path


@dataclass(frozen=True)
class Tester:
    kind: Kind
    package: Package

    @property
    def program(self) -> str:
        inner = self.kind.inner_program
        return str(self.package.modules / inner if inner else self.package.program)

    @property
    def name(self) -> str:
        return self.kind.name


@dataclass(frozen=True)
class Result:
    ttft_error_ms: float  # the mean of each request's absolute error
    cpu_per_event_us: float  # of all its processes, from the first request until it has read the last token
    peak_bytes: int  # the sum of its processes' proportional sizes
    arrivals_within_ms: float  # A tester that starts its streams one by one has had an easier task.

    @staticmethod
    def of(served: list[Served], ttft_error_ms: float, cpu_per_event_us: float, peak_bytes: int) -> "Result":
        arrivals_ns = [request.arrived_at_ns for request in served]
        return Result(ttft_error_ms, cpu_per_event_us, peak_bytes, (max(arrivals_ns) - min(arrivals_ns)) / 1e6)


def isolated(folder: object) -> list[str]:
    """Keeps the user's keys, proxies, settings and caches away from a tester."""
    return ["/usr/bin/env", "-i", "-C", str(folder), f"HOME={folder}", f"PATH={os.defpath}", *OFFLINE]


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def install_package(name: str) -> Package:
    program = Path(output_of(PROGRAM_SCRIPT, name))
    ask = f"import importlib.metadata as m; d = m.distribution({name!r}); print(d.version, d.locate_file(''))"
    version, modules = output_of(program.parent / "python", "-c", ask).split(" ", 1)
    return Package(name, version, program, Path(modules))


def install(kind: Kind) -> Tester:
    tester = Tester(kind, install_package(kind.package))
    with tempfile.TemporaryDirectory(prefix="tailgate-benchmark-") as folder:
        # Without a GPU, vllm starts only for its benchmarks.
        output_of(*isolated(folder), tester.program, *(["bench", "serve"] if kind.package == "vllm" else []), "--help")
    return tester


def installed() -> list[Tester]:
    testers = []
    for kind in KINDS:
        try:
            testers.append(install(kind))
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"{kind.name} is left out: {error}", file=sys.stderr)
    return testers


def measure(tester: Tester, rig: Rig, streams: int) -> Result:
    with tempfile.TemporaryDirectory(prefix="tailgate-benchmark-") as folder:

        def command(port: int, _scratch: Path) -> list[str]:
            work = Work(f"http://127.0.0.1:{port}", streams, rig.tokens, Path(folder))
            return [*isolated(folder), *tester.kind.command(tester.program, work)]

        with watching(rig.server_core) as usage:
            served = rig.run(tester.name, command, streams * (2 if tester.kind.warms_up else 1)).served
        try:
            reported = tester.kind.read(Path(folder, tester.kind.report).read_text())
            pairs = peer_reports.pair_up_last(streams, reported, served)
        except BenchmarkError as error:
            raise BenchmarkError(f"{tester.name}: {error}") from None
        except (OSError, LookupError, ValueError) as error:
            raise BenchmarkError(f"cannot read the report of {tester.name}: {error!r}") from None
    return Result.of(
        [truth for _, truth in pairs],
        ttft_error_ms=peer_reports.ttft_error_ns(pairs) / 1e6,
        cpu_per_event_us=usage.cpu_within_ns(*peer_reports.busy_span_ns(pairs)) / 1e3 / (streams * rig.tokens),
        peak_bytes=usage.peak_bytes,
    )
