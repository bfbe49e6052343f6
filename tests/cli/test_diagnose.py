"""`diagnose` as a user runs it. The causes here are strong; tests/unit/test_diagnosis.c has the weak and noisy ones."""

import json
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from support import Sim, Tailgate, read_json, read_records, reserve_port
from support.chat_mock import answer_with_usage, body_of, hang, most_at_once, prompt_of, refuse
from support.mock_servers import Http1Server, Listener, Request, read_request

START_US = 1_800_000_000_000_000
Serve = Callable[[Listener], Any]


def causes(summary: Any) -> list[str]:
    return [finding["cause"] for finding in summary["findings"]]


def write_run(folder: Path, records: list[dict[str, Any]]) -> Path:
    """As another program would log them: only the fields of the format, and no more than it must."""
    folder.mkdir()
    (folder / "run.json").write_text('{"format": 1}')
    (folder / "requests.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return folder


def call(start_ms: float, ttft_ms: float, decode_ms: float = 200, **more: object) -> dict[str, Any]:
    times = {"start_us": START_US + int(start_ms * 1000), "ttft_ms": ttft_ms, "e2e_ms": ttft_ms + decode_ms}
    return {"outcome": "ok", "input_tokens": 100, "output_tokens": 21, **times, **more}


def through_one_slot(users: int, count: int) -> list[dict[str, Any]]:
    """Each takes 50 ms to its first token and 250 ms in all."""
    starts = [number * 0.1 if number < users else (number - users + 1) * 250 + 0.1 for number in range(count)]
    return [call(start, number * 250 + 50 - start) for number, start in enumerate(starts)]


def test_a_log_of_a_closed_loop_shows_its_queue(tailgate: Tailgate, tmp_path: Path) -> None:
    run = write_run(tmp_path / "log", through_one_slot(users=4, count=60))
    [finding] = tailgate("diagnose", run, "--slo", "ttft.p95<=100ms", "--json", expect=0).json["findings"]
    assert (finding["cause"], finding["basis"], finding["share"]) == ("queueing", "inferred", 1)
    assert finding["evidence"]["slots"] == 1
    assert finding["evidence"]["added_p50_ms"] == pytest.approx(750, abs=1)
    assert finding["evidence"]["wait_without_queue_ms"] == pytest.approx(50, abs=1)
    assert "capacity" in finding["next"]["consumer"]
    assert "replica" in finding["next"]["owner"]
    assert "CAUSE queueing (inferred" in tailgate("diagnose", run, expect=0).stdout
    assert sorted(path.name for path in run.iterdir()) == ["requests.jsonl", "run.json"]


def run_at(folder: Path, url: str, model: str, records: list[dict[str, Any]], later_s: int = 0) -> Path:
    write_run(folder, [{**record, "start_us": record["start_us"] + later_s * 1_000_000} for record in records])
    (folder / "run.json").write_text(json.dumps({"format": 1, "config": {"url": url, "model": model}}))
    return folder


def pooled_findings(tailgate: Tailgate, *runs: Path) -> Any:
    return tailgate("report", *runs, "--slo", "ttft.p95<=100ms", "--json", expect=3).json["findings"]


@pytest.mark.parametrize(("url", "model"), [("http://b", "m"), ("http://a", "other")])
@pytest.mark.parametrize("later_s", [0, 100])
def test_a_pooled_endpoint_is_not_explained_by_another(
    tailgate: Tailgate, tmp_path: Path, url: str, model: str, later_s: int
) -> None:
    queued = run_at(tmp_path / "queued", "http://a", "m", through_one_slot(users=4, count=60))
    quick = run_at(tmp_path / "quick", url, model, [call(number * 100, 20) for number in range(200)], later_s)
    [alone], [pooled] = pooled_findings(tailgate, queued), pooled_findings(tailgate, quick, queued)
    assert pooled["evidence"]["wait_without_queue_ms"] == pytest.approx(50, abs=1)
    assert {**pooled, "message": ""} == {**alone, "message": ""}
    assert pooled["message"].startswith("In ")
    assert pooled["message"].endswith(f"queued: {alone['message']}")


def test_pooled_endpoints_share_a_miss_by_their_requests(tailgate: Tailgate, tmp_path: Path) -> None:
    queued = run_at(tmp_path / "queued", "http://a", "m", through_one_slot(users=4, count=61))
    hanging = [call(number * 3000, 2000 if number % 10 == 5 else 20) for number in range(200)]
    findings = pooled_findings(tailgate, run_at(tmp_path / "hanging", "http://b", "m", hanging), queued)
    assert [(each["cause"], each["share"]) for each in findings] == [("queueing", 0.75), ("stalls", 0.25)]


def test_a_pooled_mean_is_blamed_on_the_endpoint_whose_mean_is_over(tailgate: Tailgate, tmp_path: Path) -> None:
    near = run_at(tmp_path / "near", "http://a", "m", [call(n * 1000, 26 + n % 2 * 8) for n in range(300)])
    slow = run_at(tmp_path / "slow", "http://b", "m", [call(n * 1000, 300) for n in range(40)])
    findings = tailgate("report", near, slow, "--slo", "ttft.mean<=32ms", "--confidence", 0, "--json").json["findings"]
    assert findings
    assert all("slow: " in each["message"] for each in findings)
    assert sum(each["share"] for each in findings) == pytest.approx(1, abs=0.01)


def test_less_load_is_still_advised_where_another_rule_is_missed_anyway(tailgate: Tailgate, tmp_path: Path) -> None:
    run = write_run(tmp_path / "log", through_one_slot(users=4, count=60))
    rules = ["--slo", "ttft.p90<=100ms", "--slo", "e2e.p50<=200ms"]
    findings = tailgate("report", run, *rules, "--json", expect=3).json["findings"]
    assert "less load alone" not in next(each for each in findings if each["cause"] == "queueing")["message"]


def test_repeats_of_one_endpoint_are_diagnosed_together(tailgate: Tailgate, tmp_path: Path) -> None:
    records = through_one_slot(users=4, count=60)
    runs = [run_at(tmp_path / f"run{number}", "http://a", "m", records, number * 100) for number in range(2)]
    [finding] = pooled_findings(tailgate, *runs)
    assert finding["message"].startswith("The server runs 1 at a time")


def test_a_steady_wait_is_no_finding_until_it_misses_a_rule(tailgate: Tailgate, tmp_path: Path) -> None:
    run = write_run(tmp_path / "log", [call(number * 100, 800) for number in range(100)])
    assert "No findings" in tailgate("diagnose", run, "--slo", "ttft.p50<=1s", expect=0).stdout
    [finding] = tailgate("diagnose", run, "--slo", "ttft.p50<=500ms", "--json", expect=0).json["findings"]
    assert finding["cause"] == "unknown"
    assert "tailgate diagnose --url" in finding["message"]


def test_records_with_next_to_nothing_in_them_blame_nobody(tailgate: Tailgate, tmp_path: Path) -> None:
    run = write_run(tmp_path / "log", [{"outcome": "ok", "e2e_ms": 900}] * 30 + [{"outcome": "cancelled"}])
    assert causes(tailgate("diagnose", run, "--slo", "e2e.p50<=1ms", "--json", expect=0).json) == ["unknown"]


def test_a_log_without_token_counts_is_slow_only_by_its_time(tailgate: Tailgate, tmp_path: Path) -> None:
    def log(decode_ms: float) -> Path:
        calls = [call(number * 100, 100, decode_ms, output_tokens=None, id=f"call-{number}") for number in range(50)]
        return write_run(tmp_path / str(decode_ms), calls)

    assert causes(tailgate("diagnose", log(400), "--json", expect=0).json) == []
    [finding] = tailgate("diagnose", log(9000), "--json", expect=0).json["findings"]
    assert finding["cause"] == "decode"
    assert "a token" not in finding["message"]


def test_a_buffer_comes_before_the_unknown_that_it_hides(tailgate: Tailgate, tmp_path: Path) -> None:
    run = write_run(tmp_path / "log", [call(number * 100, 900, 0.2, gaps_us=[10] * 20) for number in range(50)])
    summary = tailgate("diagnose", run, "--slo", "e2e.p50<=300ms", "--json", expect=0).json
    assert causes(summary) == ["buffering", "unknown"]


def test_a_run_without_records_is_not_called_healthy(tailgate: Tailgate, tmp_path: Path) -> None:
    assert "none was measured" in tailgate("diagnose", write_run(tmp_path / "log", []), expect=1).stderr


def test_a_reading_without_its_time_is_named(tailgate: Tailgate, tmp_path: Path) -> None:
    run = write_run(tmp_path / "log", [call(0, 100)])
    (run / "server_metrics.jsonl").write_text('{"url": "page", "at_us": "1", "waiting": "3"}\n')
    assert "server_metrics.jsonl:1" in tailgate("diagnose", run, expect=2).stderr


def test_bench_names_the_cause_of_a_failed_gate(tailgate: Tailgate, sim: Callable[..., Sim], tmp_path: Path) -> None:
    server = sim("--slots", 1, "--ttft", "20ms", "--itl", "4ms", "--hide-timing")
    flags = ["--concurrency", 8, "--requests", 24, "--warmup", 0, "--output-tokens", 8, "--slo", "ttft.p50<=60ms"]
    assert "CAUSE queueing (inferred" in tailgate("bench", "--url", server.url, *flags, "--out", "run", expect=3).stdout
    stored = read_json(tmp_path / "run/summary.json")["findings"]
    assert tailgate("report", "run", "--json", expect=3).json["findings"] == stored


def test_probes_find_prefill_where_all_prompts_are_alike(tailgate: Tailgate, serve: Serve, tmp_path: Path) -> None:
    def read_slowly(request: Request) -> None:
        words = len(prompt_of(request).split())
        time.sleep(words / 8000)
        answer_with_usage(request, prompt_tokens=words)

    flags = ["--model", "m", "--input-tokens", 1200, "--concurrency", 3, "--requests", 9, "--slo", "ttft.p50<=50ms"]
    url = serve(Http1Server(read_slowly)).url
    live = tailgate("diagnose", "--url", url, *flags, "--out", "run", "--label", "a=b", "--json", expect=0).json
    assert causes(live)[0] == "prefill"
    assert live["requests"]["total"] == 9
    assert tailgate("diagnose", "run", "--json", expect=0).json["findings"] == live["findings"]
    records = [json.loads(line) for line in (tmp_path / "run/requests.jsonl").read_text().splitlines()]
    assert {record["labels"].get("probe") for record in records} == {"alone", "short", "long", "repeated", None}
    assert all(record["labels"]["a"] == "b" for record in records)
    assert most_at_once(records) == 3
    assert read_json(tmp_path / "run/run.json")["command"][1] == "diagnose"


def test_probes_keep_to_the_rate(tailgate: Tailgate, serve: Serve, tmp_path: Path) -> None:
    url = serve(Http1Server(answer_with_usage)).url
    flags = ["--model", "m", "--rate", 10, "--arrival", "constant", "--duration", "1500ms", "--out", "run"]
    tailgate("diagnose", "--url", url, *flags, expect=0)
    assert len((tmp_path / "run/requests.jsonl").read_text().splitlines()) <= 16


def test_a_server_that_hangs_does_not_outlast_the_duration(tailgate: Tailgate, serve: Serve) -> None:
    flags = ["--model", "m", "--duration", "500ms", "--timeout", "1h"]
    result = tailgate("diagnose", "--url", serve(Http1Server(hang)).url, *flags, expect=1)
    assert "no measured request ended within --duration" in result.stderr


def test_replies_that_outlast_the_duration_are_still_diagnosed(tailgate: Tailgate, sim: Callable[..., Sim]) -> None:
    flags = ["--duration", "2s", "--output-tokens", 1000, "--slo", "e2e.p50<=100ms", "--json"]
    result = tailgate("diagnose", "--url", sim("--ttft", "1ms", "--itl", "50ms").url, *flags, expect=0)
    assert result.json["requests"]["ok"] == 0
    assert "decode" in causes(result.json)
    assert "no measured request ended within --duration" in result.stderr


def test_an_endpoint_that_only_refuses_is_not_asked_for_the_whole_duration(tailgate: Tailgate, serve: Serve) -> None:
    server = serve(Http1Server(lambda request: refuse(request, 429)))
    flags = ["--model", "m", "--concurrency", 2, "--think-time", "3ms", "--duration", "1h", "--json"]
    assert causes(tailgate("diagnose", "--url", server.url, *flags, expect=1).json)[0] == "rate_limit"


def test_one_cost_limit_covers_probes_and_load(tailgate: Tailgate, serve: Serve) -> None:
    server = serve(Http1Server(answer_with_usage))
    flags = ["--url", server.url, "--model", "m", "--price", "request=1", "--json"]
    assert tailgate("diagnose", *flags, "--requests", 5, "--dry-run", expect=0).json["cost"]["total"] == 29
    assert not server.requests
    assert tailgate("diagnose", *flags, "--max-cost", 30, expect=0).json["state"] == "cost_limit"
    assert len(server.requests) == 30
    assert max(body_of(request)["max_tokens"] for request in server.requests) == 64


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to diagnose"),
        (["missing"], "cannot read missing"),
        (["log", "--concurrency", 2], "--concurrency is for a new run"),
        (["log", "--spans", "log/run.json"], "log/run.json"),
        (["--url", "127.0.0.1:1", "--label", "probe=1"], "--label probe is set by this run"),
        (["--url", "127.0.0.1:1", "--spans", "x"], "--spans needs a run that is over"),
        (["--url", "127.0.0.1:1", "--server-metrics", "ftp://x"], "--server-metrics"),
    ],
)
def test_bad_input_is_named(tailgate: Tailgate, tmp_path: Path, arguments: list[object], message: str) -> None:
    write_run(tmp_path / "log", [call(0, 50)])
    assert message in tailgate("diagnose", *arguments, expect=2).stderr


def test_a_files_flags_for_a_new_run_are_named_beside_a_folder(tailgate: Tailgate, tmp_path: Path) -> None:
    write_run(tmp_path / "log", [call(0, 50)])
    (tmp_path / "flags.yaml").write_text("rate: 20\nslo: [e2e.p99<=1s]\n")
    said = tailgate("diagnose", "log", "--config", "flags.yaml", "--requests", 5, expect=0).stderr
    assert "these have no effect: --requests --rate\n" in said


def test_spans_blame_the_stage_that_grows_and_not_the_longest(tailgate: Tailgate, tmp_path: Path) -> None:
    records, spans = [], []
    for number in range(100):
        trace, search_ms = f"{number + 1:032x}", 900 if number % 10 == 5 else 20
        records.append(call(number * 500, search_ms + 50, 1000, trace_id=trace))
        parts = [("api", "chat", 0, search_ms + 1050), ("db", "search", 0, search_ms), ("llm", "call", search_ms, 1050)]
        for index, (service, name, from_ms, ms) in enumerate(parts):
            span = {
                "traceId": trace,
                "id": f"{index + 1:016x}",
                "name": name,
                "localEndpoint": {"serviceName": service},
            }
            span |= {"timestamp": START_US + from_ms * 1000, "duration": ms * 1000}
            spans.append(span | ({"parentId": f"{1:016x}"} if index else {}))
    run = write_run(tmp_path / "log", records)
    (tmp_path / "spans.json").write_text(json.dumps(spans))
    top = tailgate("diagnose", run, "--spans", "spans.json", "--slo", "e2e.p99<=1.5s", "--json").json["findings"][0]
    assert (top["cause"], top["service"], top["stage"], top["share"]) == ("stage", "db", "search", 1)
    assert (top["evidence"]["stage_slow_ms"], top["evidence"]["stage_typical_ms"]) == (900, 20)

    (tmp_path / "other.json").write_text(json.dumps([spans[0] | {"traceId": "f" * 32}]))
    summary = tailgate("diagnose", run, "--spans", "other.json", "--json", expect=0).json
    assert "stage" not in causes(summary)
    assert "spans_not_joined" in [warning["code"] for warning in summary["warnings"]]


class MetricsPage(Listener):
    """Shows other people's queue, which grows by two requests of 0.4 s each time. Without a page it hangs."""

    def __init__(self, *, hangs: bool = False) -> None:
        self.requests: list[Request] = []
        self.was_read_thrice = threading.Event()
        self._hangs = hangs
        super().__init__()

    def serve(self, client: Any, number: int) -> None:
        with client.makefile("rb") as reader:
            while request := read_request(reader, client, number):
                self.requests.append(request)
                count = len(self.requests)
                page = f"""vllm:num_requests_waiting{{engine="0"}} 5\nvllm:num_requests_waiting{{engine="1"}} 2
                    vllm:request_queue_time_seconds_sum {0.8 * count}\nvllm:request_queue_time_seconds_count {2 * count}
                    """
                if not self._hangs:
                    request.answer(body=page.encode())
                if count > 3:
                    self.was_read_thrice.set()


def test_the_servers_page_shows_a_queue_that_records_cannot(tailgate: Tailgate, serve: Serve) -> None:
    page = serve(MetricsPage())

    def answer_late(request: Request) -> None:
        assert page.was_read_thrice.wait(30)
        answer_with_usage(request)

    flags = ["--url", serve(Http1Server(answer_late)).url, "--model", "m", "--api-key-env", "KEY", "--out", "run"]
    flags += ["--requests", 4, "--concurrency", 4, "--warmup", 0, "--server-metrics", f"127.0.0.1:{page.port}"]
    summary = tailgate("bench", *flags, "--json", env={"KEY": "sk-only-for-the-model"}, expect=0).json
    [seen] = summary["server_metrics"]
    assert (seen["server"], seen["waiting"], seen["gpu_use"]) == ("vllm", {"mean": 7, "max": 7}, None)
    assert seen["queue_mean_ms"] == pytest.approx(400)
    queueing = summary["findings"][causes(summary).index("queueing")]
    assert queueing["basis"] == "server_reported"
    assert {request.line for request in page.requests} == {"GET /metrics HTTP/1.1"}
    assert not any("authorization" in request.headers for request in page.requests)
    for command in ("report", "diagnose"):
        assert tailgate(command, "run", "--json", expect=0).json["findings"] == summary["findings"]


def test_dead_and_hanging_pages_are_warnings(
    tailgate: Tailgate, sim: Callable[..., Sim], serve: Serve, tmp_path: Path
) -> None:
    server = sim("--ttft", "100ms")
    pages = [f"127.0.0.1:{port}/metrics" for port in (reserve_port(), serve(MetricsPage(hangs=True)).port)]
    flags = [f"--server-metrics={page}?token=page-secret-1234" for page in pages]
    flags += ["--requests", "1", "--warmup", "0", "--output-tokens", "2", "--out", "run", "--json"]
    summary = tailgate("bench", "--url", server.url, *flags, expect=0).json
    assert [warning["code"] for warning in summary["warnings"]].count("server_metrics") == 2
    assert not any("page-secret" in path.read_text() for path in (tmp_path / "run").iterdir())
    [record] = read_records(tmp_path / "run")
    assert record["server"]["server_timing"] == {"queue": 0, "load": 0, "prefill": 100, "ttft": 100}
