"""`compare --url A --url B`. Hosts other than loopback are names that only a mock proxy knows."""

import json
import signal
import threading

import pytest

from support import read_json, read_records, reserve_port, wait_for
from support.chat_mock import answer_with_usage, body_of, counting_with, hang, prompts, refuse
from support.mock_servers import Http1Server, Proxy

KEYS = {
    "KEY_A": "key-a-8d1f5c0a7b3e49f2a6c4",
    "KEY_B": "key-b-51b7e0c3d9a24f68b1e5",
    "OPENAI_API_KEY": "sk-3c9a7e1d5b0f42c8e6a2",
}
FAR_URL = f"http://{Proxy.HOST}/v1"


@pytest.fixture
def servers(serve):
    return [serve(Http1Server(answer_with_usage)) for _ in "ab"]


@pytest.fixture
def live(tailgate):
    def run(urls, *flags, expect=0, env=None):
        defaults = {"--model": "m", "--warmup": 0, "--requests": 4}
        if "--duration" in flags or "--dataset" in flags:
            del defaults["--requests"]
        added = [word for pair in defaults.items() if pair[0] not in flags for word in pair]
        sides = [word for url in urls for word in ("--url", getattr(url, "url", url))]
        return tailgate(
            "compare", *sides, *flags, *added, "--out", "out", "--json", expect=expect, env=KEYS | (env or {})
        )

    return run


def measured(tmp_path, side):
    return read_records(tmp_path / "out" / side)


def sent(server, header):
    assert server.requests
    return {request.headers.get(header) for request in server.requests}


def test_both_get_the_same_prompts_in_turns_and_the_folders_give_the_same_comparison(live, tailgate, serve, tmp_path):
    a, b = (serve(Http1Server(counting_with(lambda text, size=size: len(text) // size))) for size in (4, 3))
    comparison = live([a, b], "--requests", 6, "--warmup", 3, "--input-tokens", 200).json
    assert prompts(a)[3:] == prompts(b)[3:]
    assert len(set(prompts(a)[3:])) == 6
    starts = sorted((record["start_us"], side) for side in "ab" for record in measured(tmp_path, side))
    assert "".join(side for _, side in starts) == "abbaabbaabba"
    assert comparison["interleaved"]
    assert (
        comparison
        == read_json(tmp_path / "out/comparison.json")
        == tailgate("compare", "out/a", "out/b", "--json").json
    )
    assert (tmp_path / "out/report.html").exists()
    # The other side's turns are no part of a throughput.
    busy_s = sum(record["e2e_ms"] for record in measured(tmp_path, "b")) / 1000
    assert read_json(tmp_path / "out/b/summary.json")["window"]["duration_s"] == pytest.approx(busy_s, abs=1e-4)
    assert "already" in live([a, b], expect=2).stderr


def test_a_slower_side_is_worse_and_fails_the_gate(live, sim):
    sides = [sim("--ttft", ttft, "--itl", "1ms") for ttft in ("1ms", "150ms")]
    flags = [
        "--requests",
        128,
        "--concurrency",
        32,
        "--output-tokens",
        2,
        "--max-regression",
        "10%",
        "--confidence",
        "80%",
    ]
    comparison = live(sides, *flags, expect=3).json
    assert comparison["differences"][0]["verdict"] == "worse"
    assert comparison["simulated"]
    assert comparison["a"]["requests"]["ok"] == comparison["b"]["requests"]["ok"] == 128


def test_arrivals_reach_both_sides_at_once(live, serve):
    both_waiting = threading.Barrier(2, timeout=20)
    a, b = (serve(Http1Server(lambda request: (both_waiting.wait(), answer_with_usage(request)))) for _ in "ab")
    comparison = live([a, b], "--rate", 100, "--concurrency", 1).json
    assert comparison["a"]["requests"]["ok"] == comparison["b"]["requests"]["ok"] == 4
    assert prompts(a) == prompts(b)


def test_a_file_of_conversations_is_sent_once_to_each_and_a_duration_ends_after_a_pair(live, servers, tmp_path):
    (tmp_path / "talks.jsonl").write_text("".join(json.dumps({"turns": [f"ask {i}", "and?"]}) + "\n" for i in range(9)))
    live(servers, "--dataset", "talks.jsonl", "--concurrency", 2)
    assert sorted(prompts(servers[0])) == sorted(prompts(servers[1]))
    assert len(set(prompts(servers[0]))) == len(servers[0].requests) == 18
    (tmp_path / "out").rename(tmp_path / "earlier")
    comparison = live(servers, "--duration", "100ms").json
    assert comparison["a"]["requests"]["total"] == comparison["b"]["requests"]["total"] > 0


def test_one_server_and_model_never_gets_a_made_up_prompt_twice(live, sim, tmp_path):
    server = sim("--ttft", "1ms", "--itl", "1ms", "--prefix-cache", 100000)
    live([server, server], "--input-tokens", "200..400", "--output-tokens", 2, "--rate", 200)
    a, b = (sorted(measured(tmp_path, side), key=lambda record: record["id"]) for side in "ab")
    assert [record["target_input_tokens"] for record in a] == [record["target_input_tokens"] for record in b]
    assert {record["cached_tokens"] for record in a + b} == {0}
    (tmp_path / "out").rename(tmp_path / "earlier")
    assert "wait for each other" in live([server, server], "--rate", "5:1s,9:1s", expect=2).stderr


@pytest.mark.parametrize("salts", [(), ("--salt", 1, "--salt", 2)])
def test_a_cache_that_two_servers_share_is_noticed_and_two_salts_avoid_it(live, serve, salts):
    cache = set()

    def answer(request):
        cached_tokens = 10 * (request.body in cache)
        cache.add(request.body)
        answer_with_usage(request, prompt_tokens_details={"cached_tokens": cached_tokens})

    result = live([serve(Http1Server(answer)) for _ in "ab"], *salts)
    assert ("shared_cache" in result.stderr) == (not salts)


def test_each_side_has_its_own_model_key_headers_and_body_and_no_key_is_stored(live, servers, tmp_path):
    a, b = servers
    flags = [
        "--model",
        "x",
        "--model",
        "y",
        "--api-key-env",
        "KEY_A",
        "--api-key-env",
        "KEY_B",
        "--header",
        "X-Both: 0",
    ]
    flags += ["--header", "X-Token: first-secret", "--header", "x-token: second-secret", "--header-b", "X-Own: 3"]
    result = live(servers, *flags, "--extra-body", "", "--extra-body", '{"top_k": 5}')
    headers = ("authorization", "x-both", "x-token", "x-own")
    assert [sent(a, name) for name in headers] == [{"Bearer " + KEYS["KEY_A"]}, {"0"}, {"first-secret"}, {None}]
    assert [sent(b, name) for name in headers] == [{"Bearer " + KEYS["KEY_B"]}, {"0"}, {"second-secret"}, {"3"}]
    assert [(body_of(each.requests[0])["model"], body_of(each.requests[0]).get("top_k")) for each in servers] == [
        ("x", None),
        ("y", 5),
    ]
    written = result.stdout + result.stderr + "".join(path.read_text() for path in tmp_path.glob("out/**/*.*"))
    assert not [key for key in (*KEYS.values(), "first-secret", "second-secret") if key in written]


def test_a_metrics_page_goes_to_the_side_that_serves_it(live, sim, tmp_path):
    a, b = (sim("--ttft", "1ms", "--itl", "1ms") for _ in "ab")
    live([a, b], "--server-metrics", f"127.0.0.1:{b.port}/metrics", "--output-tokens", 2)
    files_of_a, files_of_b = ({path.name for path in (tmp_path / "out" / side).iterdir()} for side in "ab")
    assert files_of_a < files_of_b


def test_each_side_has_its_own_api(live, sim, tmp_path):
    live([sim("--ttft", "1ms", "--itl", "1ms")], "--api", "chat", "--api", "messages", "--output-tokens", 2)
    assert [read_json(tmp_path / "out" / side / "run.json")["config"]["api"] for side in "ab"] == ["chat", "messages"]


@pytest.mark.parametrize("flags", [(), ("--api-key-env", "OPENAI_API_KEY", "--api-key-env", "")])
def test_a_providers_key_does_not_reach_the_loopback_side(live, servers, serve, flags):
    far, near = servers
    live([FAR_URL, near], *flags, env={"http_proxy": f"http://127.0.0.1:{serve(Proxy(far)).port}"})
    assert sent(near, "authorization") == {None}
    assert sent(far, "authorization") == {"Bearer " + KEYS["OPENAI_API_KEY"] if flags else None}


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--api-key-env", "KEY_A"], "one key to two different hosts"),
        (["--header", "X-Tenant: 7"], "--header-a"),
        (["--extra-body", '{"api_key": "abcdefgh12345678"}'], "one key to two different hosts"),
        (["--model", "a", "--model", "b", "--model", "c"], "3 times"),
        (["--cold-start", "true"], "two sides"),
        (["--prefix-tokens", 100, "--cache", "both"], "blend"),
    ],
)
def test_what_cannot_be_meant_for_both_is_refused_before_anything_is_sent(live, servers, serve, tmp_path, flags, says):
    proxy = serve(Proxy(servers[0]))
    assert (
        says
        in live([FAR_URL, servers[1]], *flags, expect=2, env={"http_proxy": f"http://127.0.0.1:{proxy.port}"}).stderr
    )
    assert not (proxy.requests)
    assert not (servers[1].requests)
    assert not ((tmp_path / "out").exists())


def test_a_key_in_a_header_stays_on_one_port_and_one_side_is_no_comparison(live, servers):
    assert "--header-a" in live(servers, "--header", "Authorization: Bearer abc", expect=2).stderr
    assert "only one side" in live(servers[:1], expect=2).stderr


def test_one_cost_limit_covers_both_sides_at_their_own_prices(live, servers):
    prices = ["--price", "request=1", "--price-b", "request=2"]
    comparison = live(servers, *prices, "--max-cost", 13, "--requests", 100, "--warmup", 1).json
    assert (len(servers[0].requests), len(servers[1].requests)) == (4, 4)
    assert [(comparison[side]["cost"], comparison[side]["state"]) for side in "ab"] == [
        (4, "cost_limit"),
        (8, "cost_limit"),
    ]


def test_a_dry_run_and_the_token_guard_count_both_sides(live, servers, serve, tmp_path):
    proxy = serve(Proxy(servers[0]))
    env = {"http_proxy": f"http://127.0.0.1:{proxy.port}"}
    flags = ["--model", "x", "--model", "y", "--api-key-env", "KEY_A", "--requests", 1200, "--input-tokens", 1000]
    plan = live([FAR_URL], *flags, "--dry-run", "--price", "in=1,out=0", env=env).json
    assert (plan["requests"], plan["tokens"]["input"], plan["cost"]["total"]) == (2400, 2_400_000, 2.4)
    assert plan["a"]["samples"][0]["messages"] == plan["b"]["samples"][0]["messages"]
    assert "two million" in live([FAR_URL], *flags, expect=2, env=env).stderr
    assert not (proxy.requests)
    assert not ((tmp_path / "out").exists())


@pytest.mark.parametrize("load", [("--warmup", 1), ("--concurrency", 1), ("--rate", 50, "--requests", 5000)])
def test_a_side_that_refuses_is_named_and_stops_the_other(live, servers, serve, load):
    refusing = serve(Http1Server(lambda request: refuse(request, 401, "who are you?")))
    assert "error: B: " in live([servers[0], refusing], *load, expect=1).stderr
    assert len(servers[0].requests) < 1000


def test_after_a_side_was_not_listening_the_same_folder_can_be_used(live, servers):
    assert "error: B: " in live([servers[0], f"127.0.0.1:{reserve_port()}"], "--warmup", 1, expect=1).stderr
    live(servers)


def test_an_interrupt_keeps_and_compares_what_was_measured(tailgate, servers, serve, tmp_path):
    hanging = serve(Http1Server(lambda request: hang(request) if request.number == 3 else answer_with_usage(request)))
    process = tailgate.start(
        "compare", "--url", servers[0].url, "--url", hanging.url, "--model", "m", "--warmup", 0, "--out", "out"
    )
    wait_for(lambda: len(hanging.requests) == 4, "the request that hangs")
    process.send_signal(signal.SIGINT)
    assert process.wait().code == 130
    comparison = read_json(tmp_path / "out/comparison.json")
    assert [(comparison[side]["state"], comparison[side]["requests"]["ok"]) for side in "ab"] == [
        ("interrupted", 3)
    ] * 2
