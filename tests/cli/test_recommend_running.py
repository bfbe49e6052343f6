"""The recommender over time: deadlines, a model in trouble, the cache, reloads, and the commands around it."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import read_records, wait_for
from support.chat_mock import hang
from support.gateway import raw_request
from support.mock_routes import answering
from support.mock_servers import event
from support.shop import IDS, build_index, latest_of, ranking, saying, shop_configuration, shown_ids
from support.upstream_scripts import Hanging, cutting, refusing

SESSIONS = 200


def babble(request):
    request.begin()
    for _ in range(100):
        request.chunk(event('["la" ' * 20) * 50)
    hang(request)


@pytest.mark.parametrize("script", [hang, refusing(500), babble], ids=["hangs", "fails", "babbles"])
def test_every_reply_is_valid_whatever_the_model_does(shop, upstream, script):
    served = shop(upstream(script), deadline="300ms")
    together = threading.Barrier(SESSIONS, timeout=30)

    def session(number):
        together.wait()
        return served.ask(cart=[IDS[number % len(IDS)]])

    with ThreadPoolExecutor(SESSIONS) as pool:
        for number, answer in enumerate(pool.map(session, range(SESSIONS))):
            assert (answer["served_by"], len(answer["ranked_items"])) == ("retrieval", 10)
            assert set(answer["ranked_items"]) <= set(IDS) - {IDS[number % len(IDS)]}
    assert served.gateway.in_flight == 0


@pytest.mark.parametrize(
    ("said", "served_by"),
    [("", "retrieval"), ('{"ranked_items": ["C", "B", ', "retrieval"), ('{"ranked_items": ["C"], "sco', "llm")],
)
def test_at_the_deadline_the_call_is_cancelled_and_a_finished_ranking_is_used(shop, upstream, said, served_by):
    model = Hanging(event(said) if said else b"")
    served = shop(upstream(model), top={"log": "log"}, deadline="400ms")

    def heard_in_time():
        answer = served.ask()
        return answer if model.reached.is_set() and (not said or "repairs" in answer) else None

    answer = wait_for(heard_in_time, "the model to begin before a deadline")
    assert (answer["served_by"], answer.get("why", "deadline")) == (served_by, "deadline")
    assert answer.get("repairs", {}).get("cut_short", False) == bool(said)
    assert model.closed.wait(30)
    request, call = served.gateway.records()[-2:]
    assert (request["route"], request["served_by"], request["outcome"]) == ("recommend", served_by, "ok")
    assert (call["route"], call["outcome"]) == ("ranker", "cancelled" if served_by == "llm" else "timeout")


def test_the_finished_part_of_a_broken_stream_is_used_and_not_cached(shop, upstream):
    model = upstream(cutting(event('{"ranked_items": ["C", "B')))
    served = shop(model, model_weight=1)
    for _ in range(2):
        answer = served.ask(k=2)
        assert (answer["served_by"], answer["repairs"]["cut_short"]) == ("llm", True)
        assert answer["ranked_items"] == [shown_ids(model.requests[0])[place] for place in (2, 0)]


def test_a_caller_who_leaves_cancels_the_call(shop, upstream):
    model = Hanging()
    served = shop(upstream(model), deadline="5m")
    with served.gateway.connect(raw_request({}, path="/v1/recommend")):
        assert model.reached.wait(30)
    assert model.closed.wait(30)
    wait_for(lambda: served.gateway.in_flight == 0, "the request to end")


def test_a_slow_model_is_skipped_and_comes_back(shop, upstream):
    scripts = [hang]
    served = shop(upstream(latest_of(scripts)), deadline="100ms", cache="off")
    wait_for(lambda: served.ask()["why"] == "too_slow", "the model to be skipped")
    assert served.ask({"x-deadline-ms": "0.01"})["why"] == served.ask(deadline_ms=0.01)["why"] == "no_time"
    scripts.append(ranking("B"))
    wait_for(lambda: served.ask()["served_by"] == "llm", "a probe to find it well")
    assert served.ask().get("why") != "too_slow"


def test_the_route_falls_back_from_a_target_that_hangs_and_learns_of_it(shop, upstream):
    routes = {"ranker": {"targets": ["ranker", "spare"]}}
    served = shop(upstream(hang), {"spare": upstream(ranking("B"))}, {"routes": routes}, deadline="400ms", cache="off")

    def is_found_out():
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: served.ask(), range(8)))
        return "ranker is unhealthy" in served.gateway.process.stderr

    wait_for(is_found_out, "the route to notice")
    wait_for(lambda: served.ask()["served_by"] == "llm", "the spare to serve")


def test_the_cache_is_keyed_on_all_that_matters_and_holds_no_fallback(shop, upstream):
    scripts = [refusing(500)]
    model = upstream(latest_of(scripts))
    served = shop(model, top={"keys_env": "KEYS"}, env={"KEYS": "one=key-number-one-1234,two=key-number-two-1234"})
    one, two = ({"authorization": f"Bearer key-number-{name}-1234"} for name in ("one", "two"))
    assert served.post({}).status == 401
    assert served.ask(one, cart=[100])["served_by"] == "retrieval"
    scripts.append(ranking("CB"))
    first, again = served.ask(one, cart=[100]), served.ask(one, cart=["100"], deadline_ms=5000, k=10)
    assert (first["served_by"], again["served_by"]) == ("llm", "cache")
    assert (again["ranked_items"], again["scores"]) == (first["ranked_items"], first["scores"])
    changes = [{"k": 5}, {"explain": True}, {"query": "mug"}, {"exclude": [101]}, {"history": [101]}, {"tier": "x"}]
    changes += [{"filter": {"in_stock": True}}, {"candidates": [101, 102]}, {"user_id": "u3"}, {"cart": [101]}]
    assert {served.ask(one, **{"cart": [100], **change})["served_by"] for change in changes} == {"llm"}
    assert served.ask(two, cart=[100])["served_by"] == "llm"


def test_sighup_swaps_the_index_under_load_and_keeps_it_when_the_new_one_is_damaged(tailgate, tmp_path, shop, upstream):
    model = upstream(ranking("B"))
    served, config, done = shop(model), shop_configuration({"ranker": model}), threading.Event()
    session = {"candidates": ["100", "101", "new"]}

    def keep_asking():
        while not done.is_set():
            served.ask(**session)
            served.ask(query=str(len(model.requests)))

    with ThreadPoolExecutor(2) as pool:
        askers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            assert "new" not in served.ask(**session)["ranked_items"]
            index = build_index(tailgate, changes={"new": {"title": "New"}})
            assert served.gateway.reload(config)
            assert "new" in served.ask(**session)["ranked_items"]
            (tmp_path / "cut.idx").write_bytes(index.read_bytes()[:-1])
            (tmp_path / "cut.idx").replace(index)
            assert not served.gateway.reload(config)
            assert "new" in served.ask(**session)["ranked_items"]
        finally:
            done.set()
    assert [asker.result() for asker in askers] == [None, None]


def test_a_query_is_embedded_inside_the_deadline_or_done_without(tailgate, shop, upstream):
    def near(item):
        return [float(each == item) for each in IDS]

    def embed(request):
        texts = json.loads(request.body)["input"]
        vectors = [near(text.split()[2][:3] if "number" in text else "159") for text in texts]
        answering({"data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]})(request)

    scripts = [embed]
    build_index(tailgate, "--embed-url", upstream(latest_of(scripts)).url, "--embed-model", "m")
    served = shop()
    assert served.ask(query="shelter")["ranked_items"][0] == "159"
    scripts.append(hang)
    assert served.ask(query="shelter", vector=near("158"))["ranked_items"][0] == "158"
    answer = served.ask(query="shelter", deadline_ms=50)
    assert (answer["without"], len(answer["ranked_items"])) == (["embedding"], 10)
    assert "60" in served.post({"vector": [1, 2]}).json["error"]["message"]


def test_bench_loads_it_and_a_gate_notices_a_model_that_never_serves(tailgate, tmp_path, shop, upstream):
    tasks = [{"id": f"t{item}", "cart": [item], "relevant": ["100"]} for item in IDS]
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))

    def bench(served, out, *flags, expect):
        load = ("--dataset", "tasks.jsonl", "--requests", len(tasks), "--slo", "llm_served_rate>=90%", "--out", out)
        return tailgate("bench", "--url", served.gateway.url, "--api", "recommend", *load, *flags, expect=expect)

    good = shop(upstream(ranking("B")))
    summary = bench(good, "good", "--json", expect=0).json
    assert summary["recommend"]["served_by"] == {"llm": 60, "cache": 0, "retrieval": 0}
    assert {step["n"] for step in summary["recommend"]["timings_ms"].values()} == {60}
    assert (
        summary["tokens"]["input"],
        {warning["code"] for warning in summary["warnings"]} & {"estimated_tokens"},
    ) == (None, set())
    assert {record["served_by"] for record in read_records(tmp_path / "good")} == {"llm"}
    cached = bench(good, "cached", "--json", expect=4).json
    assert "results_cached" in {warning["code"] for warning in cached["warnings"]}

    shown = bench(shop(upstream(saying("Hello"))), "bad", expect=3)
    assert "retrieval 100% (60 no_ranking)" in shown.stdout
    assert "The model made none of the 60 rankings" in shown.stderr
    assert "not used: id, relevant" in shown.stderr
    assert "Ranked by the model" in (tmp_path / "bad/report.html").read_text()
    assert tailgate("report", "bad", "--json").json["recommend"]["why"] == {"no_ranking": 60}


def test_a_missed_rule_is_blamed_on_the_step_or_on_the_fallbacks(tailgate, tmp_path, shop, upstream):
    (tmp_path / "tasks.jsonl").write_text("{}")

    def chat_slowly(request):
        time.sleep(0.15)
        saying("Hello")(request)

    served = shop(upstream(chat_slowly))
    rules = ("--slo", "e2e.p50<=20ms", "--slo", "llm_served_rate>=90%")
    load = ("--dataset", "tasks.jsonl", "--requests", 4, "--concurrency", 1, "--out", "run")
    tailgate("bench", "--url", served.gateway.url, "--api", "recommend", *load, *rules, expect=3)
    findings = {finding["cause"]: finding for finding in tailgate("diagnose", "run", "--json").json["findings"]}
    assert "longest step is infer" in findings["stage"]["message"]
    assert "4 of 4 rankings; the commonest reason is no_ranking" in findings["served_by_retrieval"]["message"]
    assert (findings["served_by_retrieval"]["share"], "unknown" in findings) == (0.5, False)


def test_a_logs_report_keeps_recommendations_out_of_the_tokens_for_each_call(tailgate, shop, sim):
    served = shop(sim("--ttft", "1ms", "--itl", 0), top={"log": "log"})
    served.ask()
    tokens = served.gateway.records()[1]["output_tokens"]
    report = tailgate("report", "log", expect=0)
    assert f"{tokens:.1f} out per ok model call" in report.stdout
    assert "--by route" in report.stderr
    page = tailgate("report", "log", "--format", "html", expect=0).stdout
    assert f"<dt>Output</dt><dd><b>{tokens}</b> <small>{tokens:.1f} a model call" in page


def test_bench_refuses_a_file_without_sessions(tailgate, tmp_path):
    bench = ("bench", "--url", "http://127.0.0.1:9/v1/recommend")
    assert "--dataset" in tailgate(*bench, expect=2).stderr
    for text, complaint in [('{"prompt": "Hi"}', "no request to a recommender"), ('{"k": 1}\n[]', "tasks.jsonl:2: ")]:
        (tmp_path / "tasks.jsonl").write_text(text)
        assert complaint in tailgate(*bench, "--dataset", "tasks.jsonl", expect=2).stderr


def test_the_command_shows_the_prompt_the_models_reply_and_the_ranking(tailgate, tmp_path, upstream):
    build_index(tailgate)
    alone = tailgate("recommend", "--index", "shop.idx", "--cart", "100, 999", "--k", 2, expect=0)
    for part in ("Prompt (not sent)", '- title: "tent number 100"', "Served by retrieval: no model is configured"):
        assert part in alone.stdout
    assert 'no item "999"' in alone.stderr

    model = upstream(saying('\x1b[2J{"ranked_items": ["B"]}'))
    config = {**shop_configuration({"ranker": model}), "listen": "127.0.0.1:1", "log": "log"}
    (tmp_path / "shop.yaml").write_text(json.dumps(config))
    flags = ("--config", "shop.yaml", "--session", '{"id": 1, "k": 5}', "--k", 1, "--set", "model_weight=1")
    answer = tailgate("recommend", *flags, "--json", expect=0).json
    assert answer["prompt"] == json.loads(model.requests[0].body)
    assert "model_cut_by" not in answer
    assert answer["ranked_items"] == shown_ids(model.requests[0])[1:2]
    shown = tailgate("recommend", *flags, expect=0).stdout
    assert ('{"ranked_items": ["B"]}' in shown, "\x1b" in shown, (tmp_path / "log").exists()) == (True, False, False)
    assert "candidates: the most is 200" in tailgate("recommend", *flags, "--set", "candidates=999", expect=2).stderr
    assert "filter" in tailgate("recommend", "--index", "shop.idx", "--filter", '{"x": {"y": 1}}', expect=2).stderr


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ('{"ranked_items": ["C", "B', "Served by llm: its reply was cut short"),
        ("Let me think", "Served by retrieval: the model reached max_tokens before it had ranked"),
    ],
)
def test_the_command_says_that_a_reply_was_cut_short_and_who_served(tailgate, upstream, said, verdict):
    build_index(tailgate)
    flags = ("--index", "shop.idx", "--url", upstream(saying(said, "length")).url, "--model", "m", "--deadline", "30s")
    shown = tailgate("recommend", *flags, expect=0).stdout
    assert f"The model's reply (cut off at max_tokens)\n  {said}\n" in shown
    assert shown.splitlines()[-2].startswith(verdict)
    assert tailgate("recommend", *flags, "--json", expect=0).json["model_cut_by"] == "max_tokens"


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ('{"ranked_items": ["C"], "sco', "Served by llm: time ran out in its reply"),
        ('{"ranked_items": ["C", "B', "Served by retrieval: the model had not answered in time"),
    ],
)
def test_the_command_says_that_time_ran_out_in_a_reply_and_who_served(tailgate, upstream, said, verdict):
    build_index(tailgate)
    flags = ("--index", "shop.idx", "--url", upstream(Hanging(event(said))).url, "--model", "m", "--deadline", "500ms")

    def heard_in_time():
        shown = tailgate("recommend", *flags, expect=0).stdout
        return shown if "The model's reply" in shown else None

    shown = wait_for(heard_in_time, "the model to begin before a deadline")
    assert f"The model's reply (cut off when time ran out)\n  {said}\n" in shown
    assert shown.splitlines()[-2].startswith(verdict)
    assert tailgate("recommend", *flags, "--json", expect=0).json["model_cut_by"] == "time"
