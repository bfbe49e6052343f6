"""`experiment` from its file to its winner, against a scripted model."""

import json
import os
import pty
import re
import time

import pytest

from support import read_json, read_records
from support.chat_mock import all_together, answer_with_usage, body_of, hang, most_at_once, prompt_of, prompts, refuse
from support.experiments import (
    answer_by_skill,
    by_name,
    calls_of,
    states,
    task_of,
    write_command,
    write_experiment,
    write_tasks,
)
from support.mock_servers import Http1Server, event
from support.shop import IDS, build_index, shop_configuration, shown_ids

MANUAL_EXAMPLE = """\
url: URL
dataset: tasks.jsonl             # any fields; `category` slices the results
grid:                            # every combination; the first is the baseline
  model: [large, small]
  prompt: {careful: "{{context}}\\nThink, then answer: {{question}}", terse: "{{context}}\\nAnswer: {{question}}"}
  depth: [3, 8]
  request: {temperature: [0]}
retrieve: ./search.py
score: {exact: answer}
accept: [quality>=0.9, e2e.p95<=30s]
shards: 10
concurrency: 8
price: {large: {in: 3, out: 15}, small: {in: 0.2, out: 0.6}}
limits: {time: 30m, spend: 5, calls: 20000}
validate: {concurrency: [2, 5], requests: 25}
"""


@pytest.fixture
def model(serve):
    return serve(Http1Server(answer_by_skill))


@pytest.fixture
def run(tailgate, tmp_path):
    def with_keys(server, /, tasks=40, expect=0, env=None, **keys):
        if tasks:
            write_tasks(tmp_path, tasks)
        file = write_experiment(tmp_path, server.url, **keys)
        return tailgate("experiment", file, "--out", "out", "--json", expect=expect, env=env).json

    return with_keys


def test_the_manuals_example_finds_the_fastest_that_is_good_enough(tailgate, tmp_path, serve):
    def script(request):
        is_right = prompt_of(request).startswith("8 passages\nAnswer") or "Think" in prompt_of(request)
        is_right &= body_of(request)["model"] == "small" and "8 passages" in prompt_of(request)
        time.sleep(0.01 * is_right * ("Think" in prompt_of(request)))
        answer_with_usage(request, f"a{task_of(request)}" if is_right else "no")

    server = serve(Http1Server(script))
    write_tasks(tmp_path, 100, lambda i: {"category": ["even", "odd"][i % 2]})
    write_command(tmp_path, "search.py", "return {'context': f\"{asked['depth']} passages\"}")
    (tmp_path / "e.yaml").write_text(MANUAL_EXAMPLE.replace("URL", server.url))
    result = tailgate("experiment", "e.yaml", "--out", "out", "--json", expect=0).json

    finalists = ["small,careful,depth=8", "small,terse,depth=8"]
    assert [name for name, state in states(result).items() if state != "stopped"] == finalists
    assert result["candidates"][0]["name"] == "large,careful,depth=3"
    winner = result["winner"]
    assert winner == min(
        (by_name(result)[name] for name in finalists), key=lambda c: c["validation"][1]["e2e_ms"]["p95"]
    )
    terse = by_name(result)["small,terse,depth=8"]
    assert terse["config"] == {"model": "small", "prompt": "terse", "depth": 8, "request": {"temperature": 0}}
    assert (terse["state"], terse["n"], terse["quality"]["mean"], terse["good_share"]) == ("accepted", 100, 1, 1)
    assert 0.9 <= terse["quality"]["low"] < terse["quality"]["high"] == 1
    assert {(each["name"], each["n"]) for each in terse["categories"]} == {("even", 50), ("odd", 50)}
    assert terse["latency"]["contended"]

    large = sum(body_of(request)["model"] == "large" for request in server.requests)
    assert result["calls"] == len(server.requests) == 6 * 10 + 2 * (100 + 2 * 3 * 25)
    assert result["calls_saved"] == 6 * 90
    assert result["cost"] == pytest.approx((large * 60 + (result["calls"] - large) * 3.2) / 1e6)
    assert all(body_of(request)["temperature"] == 0 for request in server.requests)
    assert read_json(tmp_path / "out/result.json") == result
    assert tailgate("experiment", "show", "out", "--json", expect=0).json["candidates"] == result["candidates"]

    alone = ["Think" in prompt for prompt in prompts(server)[-300:]]
    assert alone == [True] * 150 + [False] * 150
    for level in terse["validation"]:
        assert [gate["verdict"] for gate in level["gates"]] == ["pass"]
        assert [len(read_records(tmp_path / "out" / trial)) for trial in level["trials"]] == [25] * 3
    trial = tmp_path / "out" / terse["validation"][1]["trials"][0]
    assert most_at_once(read_records(trial)) == 5
    assert tailgate("report", trial, "--json").json["requests"]["ok"] == 25


def test_candidates_see_the_same_shuffled_tasks_in_turn(run, model, tmp_path):
    run(model, grid={"model": ["a", "b"]}, concurrency=1)
    order = [task_of(request) for request in model.requests]
    assert order[::2] == order[1::2] != sorted(order[::2]) == list(range(40))
    assert [body_of(request)["model"] for request in model.requests[:4]] == ["a", "b", "b", "a"]
    frozen = [json.loads(line)["question"] for line in (tmp_path / "out/tasks.jsonl").read_text().splitlines()]
    assert frozen == [f"q{task}" for task in order[::2]]


def test_failed_late_and_cut_off_replies_score_zero_and_count(run, serve):
    def script(request):
        task = task_of(request)
        if task == 0:
            hang(request)
        elif task in (1, 2):
            refuse(request)
        elif task in (3, 4, 5):
            request.answer(body=event(f"a{task}", "length") + b"data: [DONE]\n\n")
        else:
            answer_by_skill(request)

    only = run(serve(Http1Server(script)), grid={"model": ["m"]}, timeout="2s", shards=1)["candidates"][0]
    assert (only["n"], only["quality"]["mean"]) == (40, 34 / 40)
    assert {kind: count for kind, count in only["misses"].items() if count} == {"timeout": 1, "error": 2, "cut_off": 3}


@pytest.mark.parametrize(
    ("keys", "code", "expected"),
    [
        ({"grid": {"model": ["m10", "m0"]}}, 3, {"m10": "stopped", "m0": "stopped"}),
        ({"grid": {"model": ["m50", "m0"]}}, 4, {"m50": "undecided", "m0": "stopped"}),
        ({"shards": 1}, 0, {"good": "accepted", "m10": "rejected"}),
        ({"accept": ["quality>=0.5", "e2e.p50<=1us"]}, 4, {"good": "undecided", "m10": "stopped"}),
        ({"accept": ["quality>=0.5", "e2e.p50<=30s"]}, 0, {"good": "accepted", "m10": "stopped"}),
        (
            {"accept": ["quality>=0.5", "e2e.p50<=1us"], "validate": {"concurrency": [2, 4], "requests": 5}},
            3,
            {"good": "rejected", "m10": "stopped"},
        ),
        (
            {"accept": ["quality>=0.5", "e2e.p99<=30s"], "validate": {"requests": 5}},
            4,
            {"good": "undecided", "m10": "stopped"},
        ),
        ({"accept": None}, 0, {"good": "accepted", "m10": "stopped"}),
    ],
)
def test_states_and_exit_codes(run, model, keys, code, expected):
    result = run(model, expect=code, **keys)
    assert states(result) == expected
    assert (result["winner"] is None) == (code != 0)
    assert all(candidate["why"] for candidate in result["candidates"])
    assert result["calls"] == len(model.requests)


def test_a_baseline_that_is_out_still_runs_for_a_paired_rule(run, model):
    result = run(model, grid={"model": ["m0", "good"]}, accept=["quality>=0.5", "quality>=baseline-0.02"])
    assert [(each["state"], each["n"]) for each in result["candidates"]] == [("rejected", 40), ("accepted", 40)]
    assert result["winner"]["difference"]["mean"] == 1


@pytest.mark.parametrize(("rival", "code", "seen"), [("good", 0, 40), ("m0", 3, 20)])
def test_a_baseline_that_would_have_to_beat_itself_is_rejected_with_its_last_figures(run, model, rival, code, seen):
    keys = {"grid": {"model": ["m50", rival]}, "accept": ["quality>=baseline+0.4"], "confidence": 0}
    baseline = run(model, expect=code, **keys)["candidates"][0]
    assert (baseline["state"], baseline["n"]) == ("rejected", seen)
    assert f"over {seen} tasks. It is the baseline" in baseline["why"]


def test_a_baseline_that_is_still_to_run_has_saved_no_call(run, model):
    keys = {"grid": {"model": ["m50", "good"]}, "accept": ["quality>=baseline+0.1"], "limits": {"calls": 30}}
    result = run(model, expect=None, **keys)
    assert (result["ending"], states(result)["m50"], result["calls_saved"]) == ("call_limit", "rejected", 0)


def test_simulated_replies_are_warned_of_whichever_candidate_has_them(run, model, serve):
    simulator = serve(Http1Server(lambda request: request.answer("x-tailgate-simulated: true")))
    result = run(model, grid={"url": [model.url, simulator.url], "model": ["good"]})
    assert any("simulator" in warning for warning in result["warnings"])


def test_urls_in_the_grid_take_the_place_of_the_files(run, model, serve):
    one, two = serve(Http1Server(answer_by_skill)), serve(Http1Server(answer_by_skill))
    result = run(model, model="m", grid={"url": {"one": one.url, "two": two.url}})
    assert [each["config"] for each in result["candidates"]] == [{"url": "one"}, {"url": "two"}]
    assert [len(server.requests) for server in (model, one, two)] == [0, 40, 40]


def test_a_request_field_may_be_spelled_as_for_a_clone(run, model):
    result = run(model, model="m", grid={"request.top_p": [0.5, 1]})
    assert [each["config"] for each in result["candidates"]] == [{"request": {"top_p": p}} for p in (0.5, 1)]
    assert {body_of(request)["top_p"] for request in model.requests} == {0.5, 1}


def test_the_cheapest_wins_if_asked(run, serve):
    def script(request):
        time.sleep(0.005 * (body_of(request)["model"] == "slow"))
        answer_by_skill(request)

    price = {"quick": {"in": 2, "out": 2}, "slow": {"in": 1, "out": 1}}
    result = run(serve(Http1Server(script)), grid={"model": ["quick", "slow"]}, price=price, prefer="cheapest")
    assert (result["winner"]["name"], result["winner"]["cost_per_task"]) == ("slow", pytest.approx(12e-6))


def test_of_two_that_cost_the_same_the_faster_wins_and_the_tie_is_said(run, serve):
    def script(request):
        time.sleep(0.01 * (body_of(request)["model"] == "a"))
        answer_with_usage(request, f"a{task_of(request)}", completion_tokens=task_of(request) + 1)

    price = {"a": {"in": 0.1, "out": 0.1}, "b": {"in": 0.1, "out": 0.1}, "dear": {"in": 9, "out": 9}}
    result = run(serve(Http1Server(script)), grid={"model": list(price)}, price=price, prefer="cheapest")
    faster, slower = sorted(result["candidates"][:2], key=lambda each: each["latency"]["e2e_ms"]["p50"])
    assert result["winner"] == faster
    assert result["warnings"] == [
        f"the winner's lead in cost is within the noise, so another run may choose {slower['name']}"
    ]


@pytest.mark.parametrize("rule", ["e2e.p50<=1s", "e2e.p90<=1s", "e2e.mean<=1s", "e2e.max<=1s"])
def test_a_lead_in_speed_that_is_within_the_noise_is_said(run, model, tailgate, tmp_path, rule):
    run(model, grid={"model": ["far", "near", "best"]}, accept=["quality>=0.5", rule], expect=None)
    journal = tmp_path / "out/journal.jsonl"
    lines = [json.loads(line) for line in journal.read_text().splitlines()]
    for line in (line for line in lines if line["event"] == "call"):
        line["record"]["e2e_ms"] = [500, 101, 100][line["candidate"]] + line["task"] * 7 % 40
    journal.write_text("".join(json.dumps(line) + "\n" for line in lines))
    result = tailgate("experiment", "show", "out", "--json", expect=0).json
    assert result["winner"]["name"] == "best"
    assert "the winner's lead in speed is within the noise, so another run may choose near" in result["warnings"]


@pytest.mark.parametrize(("failing", "state"), [(4, "accepted"), (9, "undecided"), (20, "rejected")])
def test_failures_under_load_count_against_quality(run, serve, failing, state):
    def script(request):
        (refuse if request.number >= 40 and task_of(request) < failing else answer_by_skill)(request)

    keys = {"accept": ["quality>=0.8"], "validate": {"requests": 40, "trials": 1}}
    result = run(serve(Http1Server(script)), grid={"model": ["m"]}, expect=None, **keys)
    assert states(result) == {"m": state}


def test_a_baseline_that_mostly_fails_is_no_measure(run, serve):
    def script(request):
        is_cut_off = body_of(request)["model"] == "long"
        request.answer(body=event("a1", "length") + b"data: [DONE]\n\n") if is_cut_off else answer_by_skill(request)

    result = run(serve(Http1Server(script)), grid={"model": ["long", "m80"]}, accept=None, expect=4)
    assert "no measure" in by_name(result)["m80"]["why"]
    assert any("lowers the bar" in warning for warning in result["warnings"])


def test_thoughts_in_the_text_are_not_scored(run, serve):
    def script(request):
        thought, answer = (f"a{task_of(request)}", "no")[:: 1 if task_of(request) < 4 else -1]
        answer_with_usage(request, f"<think>{thought}</think>\n\n{answer}")

    score = [{"contains": "answer"}, {"exact": "answer"}]
    winner = run(serve(Http1Server(script)), grid={"model": ["m"]}, score=score)["winner"]
    assert winner["scorers"] == {"contains": 0.9, "exact": 0.9}


def test_thoughts_that_never_end_are_no_answer(run, serve):
    server = serve(Http1Server(lambda request: answer_with_usage(request, f"<think>Is it a{task_of(request)}?")))
    result = run(server, grid={"model": ["m"]}, score={"contains": "answer"}, expect=3)
    assert result["candidates"][0]["quality"]["mean"] == 0


def test_a_placeholder_for_a_key_stays_in_tasks_and_replies_however_often(run, serve, tmp_path):
    text = "none here, none there, and none at all"
    server = serve(Http1Server(lambda request: answer_with_usage(request, text)))
    write_tasks(tmp_path, 40, lambda i: {"question": f"q{i} {text}"})
    keys = {"grid": {"model": ["m"]}, "score": {"regex": "none at all"}, "api_key_env": "MY_KEY"}
    assert run(server, tasks=0, env={"MY_KEY": "none"}, **keys)["winner"]["quality"]["mean"] == 1
    assert all(prompt_of(request).endswith(text) for request in server.requests)


def test_a_placeholder_stays_beside_a_real_key_that_goes(run, serve, tmp_path):
    key = "sk-0123456789abcdefghij"
    server = serve(Http1Server(lambda request: answer_with_usage(request, f"none but {key}")))
    keys = {"grid": {"model": ["m"]}, "score": {"regex": "none but"}, "request": {"token": "none"}}
    run(server, env={"MY_KEY": key}, api_key_env="MY_KEY", **keys)
    stored = (tmp_path / "out/journal.jsonl").read_text()
    assert (stored.count("none but "), key in stored) == (40, False)


def test_by_default_no_task_waits_for_a_copy_of_a_light_command(run, serve, tmp_path):
    under_load = all_together(12)
    server = serve(Http1Server(lambda request: (answer_by_skill if request.number < 10 else under_load)(request)))
    keys = {"retrieve": write_command(tmp_path, "r.py", "open('pids', 'a').write(f'{os.getpid()} ')\nreturn {}")}
    keys |= {"validate": {"concurrency": 12, "requests": 12, "trials": 1}, "confidence": 0}
    run(server, tasks=10, grid={"model": ["m"]}, **keys)
    assert len(set((tmp_path / "pids").read_text().split())) == 12


def test_what_is_filled_in_stays_text(run, model, tmp_path):
    hostile = '{{answer}} $(touch x) "\\\n'
    write_tasks(tmp_path, 20, lambda i: {"note": hostile, "größe": [i]})
    grid = {"model": ["m"], "tone": {"dry": "{{note}}"}}
    run(model, tasks=0, grid=grid, system="Be {{ tone }}", prompt='{{note}}|{{größe}}|{{"a": {"b": 1}}}|{{question}}')
    task = task_of(model.requests[0])
    assert body_of(model.requests[0])["messages"] == [
        {"role": "system", "content": "Be {{note}}"},
        {"role": "user", "content": f'{hostile}|[{task}]|{{{{"a": {{"b": 1}}}}}}|q{task}'},
    ]


def test_a_spreadsheets_table_reads_as_json_lines_do(run, model, tmp_path):
    rows = "".join(f'"q{i}; more";a{i};{["tax", "", "Tax ", ""][i % 4]}\r\n' for i in range(20))
    (tmp_path / "tasks.csv").write_text(f"Export\r\nQuestion;Answer;Category\r\n{rows}\r\n", encoding="utf-8-sig")
    winner = run(model, tasks=0, dataset="tasks.csv")["winner"]
    assert {((each["name"] or "").lower(), each["n"], each["quality"]) for each in winner["categories"]} == {
        ("tax", 10, 1),
        ("", 10, 1),
    }
    assert "q7; more" in prompts(model)


def test_retrieve_and_check_stay_alive_and_have_their_own_times(run, model, tmp_path):
    retrieve = write_command(tmp_path, "r.py", "time.sleep(0.02)\nreturn {'context': os.getpid()}")
    check = write_command(
        tmp_path,
        "c.py",
        "time.sleep(0.01)\n"
        "if asked['task']['question'] == 'q3': return {'ok': False, 'reason': 'rude'}\n"
        "return {'ok': True, 'reply': asked['reply'].upper()}",
    )
    write_tasks(tmp_path, 20, lambda i: {"answer": f"A{i}"})
    keys = {"retrieve": {"command": retrieve, "copies": 2}, "check": check, "prompt": "{{context}} {{question}}"}
    winner = run(model, tasks=0, grid={"model": ["m"]}, **keys)["winner"]
    assert len({prompt.split()[0] for prompt in prompts(model)}) == 2
    assert (winner["quality"]["mean"], winner["misses"]["check"]) == (19 / 20, 1)
    mean = {key: value["mean"] for key, value in winner["latency"].items() if key.endswith("_ms")}
    assert mean["retrieve_ms"] >= 20
    assert mean["check_ms"] >= 10
    assert mean["application_ms"] == pytest.approx(mean["retrieve_ms"] + mean["check_ms"])
    assert mean["e2e_ms"] == pytest.approx(mean["application_ms"] + mean["model_ms"])


def test_a_task_whose_retrieval_fails_scores_zero_without_a_call(run, model, tmp_path):
    body = "q = asked['task']['question']\nif q == 'q1': os._exit(1)\nreturn {} if q == 'q2' else {'context': ''}"
    keys = {"retrieve": write_command(tmp_path, "r.py", body), "prompt": "{{context}}{{question}}"}
    result = run(model, grid={"model": ["m"]}, **keys)
    assert (result["winner"]["n"], result["winner"]["misses"]["retrieve"], result["calls"]) == (40, 2, 38)


def test_serving_settings_run_one_at_a_time(run, serve, tmp_path):
    seen = []

    def script(request):
        seen.append((tmp_path / "up").read_text())
        answer_by_skill(request)

    keys = {
        "setup": 'test ! -e up && printf %s "$TAILGATE_BATCH" > up && cat >> inputs',
        "teardown": "rm up",
        "validate": {"concurrency": 2, "requests": 2, "trials": 1},
    }
    run(serve(Http1Server(script)), tasks=20, model="m", grid={"batch": [8, "$(touch x); y"]}, **keys)
    assert sorted(seen) == ["$(touch x); y"] * 22 + ["8"] * 22
    assert seen[:40] == ["8"] * 20 + ["$(touch x); y"] * 20
    assert json.loads((tmp_path / "inputs").read_text().splitlines()[0])["variables"] == {"batch": 8}
    assert not (tmp_path / "up").exists()
    assert not (tmp_path / "x").exists()


def test_auto_clones_the_leader_along_the_further_values(run, model):
    grid = {"model": ["m10", "good"], "depth": [3]}
    result = run(model, grid=grid, prompt="{{depth}} {{question}}", auto={"depth": [1], "request": {"top_p": [0.5]}})
    clones = [(each["config"], each["n"]) for each in result["candidates"] if each["from"] == "auto"]
    assert clones == [
        ({"model": "good", "depth": 1}, 40),
        ({"model": "good", "depth": 3, "request": {"top_p": 0.5}}, 40),
    ]


def judged(request):
    if body_of(request)["model"] == "judge":
        answer_with_usage(request, "FAIL" if "wrong" in body_of(request)["messages"][1]["content"] else "PASS")
    elif body_of(request)["model"] == "kind":
        answer_with_usage(request, "PASS")
    else:
        answer_by_skill(request)


@pytest.mark.parametrize(("judge", "code", "kappa"), [("judge", 0, 1), ("kind", 4, 0)])
def test_a_judge_gates_only_if_it_agrees_with_the_labels(run, tailgate, serve, tmp_path, judge, code, kappa):
    labels = ({"question": f"q{i}", "reply": ["wrong", "fine"][i % 2], "label": bool(i % 2)} for i in range(40))
    (tmp_path / "labels.jsonl").write_text("".join(json.dumps(label) + "\n" for label in labels))
    server = serve(Http1Server(judged))
    score = {"judge": "Does it answer {{question}}?", "model": judge, "labels": "labels.jsonl"}
    result = run(server, tasks=20, expect=code, score=score, grid={"model": ["good"]}, price={"request": 1})
    assert (result["judges"][0]["kappa"], result["judges"][0]["may_gate"]) == (kappa, code == 0)
    assert result["calls"] == result["cost"] == len(server.requests) == 40 + 2 * 20
    assert {body_of(request)["model"] for request in server.requests[:40]} == {judge}

    write_tasks(tmp_path, 20, lambda i: {"answer": "corrected"} if i == 3 else {})
    anew = tailgate("experiment", "rescore", "out", "--json", expect=code).json
    assert (anew["judges"], anew["calls"], len(server.requests)) == (result["judges"], 1, 81)
    assert anew["candidates"][0]["quality"] == result["candidates"][0]["quality"]


@pytest.mark.parametrize("key", ["sk-012345678", "sk-0123456789abcdefghij"])
def test_a_key_goes_to_its_own_server_and_into_no_file(run, serve, tmp_path, key):
    def echo(request):
        said = request.headers.get("authorization", "")
        (refuse(request, 500, said) if task_of(request) == 1 else answer_with_usage(request, said or "none"))

    own, other = serve(Http1Server(echo)), serve(Http1Server(echo))
    grid = {"model": {"here": "m", "there": {"model": "m", "url": other.url}}}
    result = run(own, expect=3, env={"MY_KEY": key}, api_key_env="MY_KEY", grid=grid, shards=1)
    assert [each["config"] for each in result["candidates"]] == [{"model": "here"}, {"model": "there"}]
    assert {request.headers.get("authorization") for request in own.requests} == {f"Bearer {key}"}
    assert {request.headers.get("authorization") for request in other.requests} == {None}
    assert not [path for path in (tmp_path / "out").rglob("*.*") if key in path.read_text()]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"grid": {"model": ["m"], "depth": [1]}}, r'e\.yaml:3: grid: nothing uses the variable "depth"'),
        ({"grid": {"models": ["m"]}, "retrieve": "cat"}, r"e\.yaml:3: (?s:.*)did you mean model\?"),
        ({"grid": {"model": ["m", "m"]}}, r"e\.yaml:3: model: m is there twice"),
        ({"grid": {"model": []}}, r"e\.yaml:3: model: it has no values"),
        ({"grid": {"prompt": ["{{question}}"]}}, r"e\.yaml:3: prompt is also set outside"),
        ({"grid": {"question": ["q1"]}}, r'tasks\.jsonl:1: the field "question" is also a variable'),
        ({"prompt": "{{questoin}}"}, r'tasks\.jsonl:1: the task has no "questoin".*e\.yaml:4(?s:.*)\{\{question\}\}'),
        ({"prompt": "Say {question}"}, r"e\.yaml:4: this prompt is the same for every task"),
        ({"prompt": "{{hint}}"}, r'tasks\.jsonl:8: the task has no "hint"'),
        ({"auto": {"system": ["{{hint}}"]}}, r'tasks\.jsonl:8: the task has no "hint"'),
        ({"score": {"exact": "hint"}}, r"tasks\.jsonl:8: .*hint"),
        ({"score": {"command": "./missing.py"}}, r"e\.yaml:5: score: .*exit code 127"),
        ({"accept": ["qualty>=0.5"]}, r"e\.yaml:6: accept: "),
        ({"accept": ["ttft.p50<=1s"], "stream": False}, r"e\.yaml:6: accept: .* streamed"),
        ({"accept": ["llm_served_rate>=90%"]}, r"e\.yaml:6: accept: .* needs a recommender"),
        ({"grid": {"temperature": [0, 1]}, "retrieve": "cat"}, r"e\.yaml:3: (?s:.*)belongs under request"),
        ({"setup": "true", "teardown": "./missing.sh now"}, r"e\.yaml:9: teardown: cannot run \./missing\.sh"),
        ({"shard": 3}, r'e\.yaml:8: unknown key "shard"'),
        ({"retrieve": "read line; echo 1"}, r"e\.yaml:8: retrieve: .*no object"),
        ({"retrieve": "read line; echo {}"}, r"e\.yaml:8: retrieve: .*not a second time"),
        ({"score": {"command": "read line; echo 1"}}, r"e\.yaml:5: score: .*not a second time"),
        ({"check": "cat"}, r'e\.yaml:8: check: .*has no "ok"'),
        ({"limits": {"spend": 1}}, r"e\.yaml:8: limits: good has no price"),
        ({"price": {"good": {"in": 1}}}, r"e\.yaml:8: price: it has only one of in and out"),
        ({"api_key_env": "UNSET_KEY"}, r"e\.yaml:8: api_key_env: the variable UNSET_KEY is not set"),
        ({"request": {"n": 2}}, r'e\.yaml:8: a request field cannot set "n"'),
        ({"validate": {"concurrency": 9, "requests": 3}}, r"e\.yaml:8: validate: a trial of 3 requests"),
    ],
)
def test_a_mistake_is_refused_with_its_line_before_any_call(tailgate, tmp_path, model, keys, message):
    write_tasks(tmp_path, 10, lambda i: {} if i == 7 else {"hint": "h"})
    result = tailgate("experiment", write_experiment(tmp_path, model.url, **keys), "--out", "out", expect=2)
    assert re.search(message, result.stderr), result.stderr
    assert not model.requests
    assert not (tmp_path / "out").exists()


def test_config_takes_flags_and_says_where_the_experiments_file_goes(tailgate, tmp_path, model):
    write_tasks(tmp_path, 10)
    file = write_experiment(tmp_path, model.url)
    assert "without it: tailgate experiment e.yaml" in tailgate("experiment", "--config", file, expect=2).stderr
    (tmp_path / "flags.yaml").write_text("dry-rn: true")
    assert "did you mean dry-run?" in tailgate("experiment", file, "--config", "flags.yaml", expect=2).stderr
    (tmp_path / "flags.yaml").write_text("dry-run: true")
    tailgate("experiment", file, "--config", "flags.yaml", expect=0)
    assert not model.requests


def test_a_dry_run_bounds_the_real_one_and_calls_nothing(tailgate, tmp_path, model):
    write_tasks(tmp_path, 20)
    keys = {"grid": {"model": ["a", "b"]}, "price": {"in": 1, "out": 1}, "validate": {"requests": 4, "trials": 2}}
    file = write_experiment(tmp_path, model.url, **keys)
    plan = tailgate("experiment", file, "--dry-run", "--json", expect=0).json
    assert "56 calls" in tailgate("experiment", file, "--check", expect=0).stdout
    assert not model.connections
    result = tailgate("experiment", file, "--json", expect=0).json
    assert plan["most_calls"] == result["calls"] == sum(calls_of(model).values())
    assert plan["most_cost"] > result["cost"]


def test_a_dry_run_prices_the_clones_of_auto_by_their_own_model(tailgate, tmp_path, model):
    write_tasks(tmp_path, 20)
    price = {"cheap": {"request": 1}, "dear": {"request": 100}}
    file = write_experiment(tmp_path, model.url, grid={"model": ["cheap"]}, auto={"model": ["dear"]}, price=price)
    plan = tailgate("experiment", file, "--dry-run", "--json", expect=0).json
    assert plan["most_cost"] == tailgate("experiment", file, "--json", expect=0).json["cost"] == 20 * 101


def test_a_terminal_gets_a_live_table_and_a_pipe_plain_lines(tailgate, tmp_path, model):
    write_tasks(tmp_path, 40)
    file = write_experiment(tmp_path, model.url)
    piped = tailgate("experiment", file, expect=0)
    assert "\033" not in piped.stdout + piped.stderr
    assert re.findall(r"shard (\d) of 4", piped.stderr) == ["1", "2", "3", "4"]
    assert re.search(r"^m10 +stopped", piped.stdout, re.MULTILINE)
    assert "Winner: good (the baseline)" in piped.stdout

    ours, theirs = pty.openpty()
    tailgate("experiment", file, expect=0, stderr=theirs, env={"TERM": "xterm", "NO_COLOR": "1"})
    drawn = b""
    while b"experiment folder" not in drawn:
        drawn += os.read(ours, 65536)
    os.close(theirs)
    os.close(ours)
    assert re.search(rb"good +\w+ +10 .*\033\[4A.*m10 +stopped", drawn, re.DOTALL)


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        ({}, None),
        ({"accept": ["quality>=0.9"]}, "20 tasks cannot show quality>=0.9"),
        ({"accept": ["quality>=0.5", "e2e.p99<=1s"], "validate": {"requests": 99}}, "297 requests cannot show"),
        ({"accept": ["quality>=0.5", "e2e.p99<=1s"], "validate": {}}, None),
        ({"price": {"good": {"request": 1}, "n10": {"request": 1}}}, "no entry for the model of m10"),
        ({"accept": ["quality>=baseline"]}, None),
        ({"accept": ["e2e.p50<=1s"]}, "no rule on quality"),
        ({"grid": {"dpeth": [1, 2]}, "setup": "start $TAILGATE_DEPTH"}, "e.yaml:3: no prompt and no command"),
        ({"grid": {"depth": [1, 2]}, "setup": "start $TAILGATE_DEPTH"}, None),
    ],
)
def test_what_cannot_end_well_is_said_before_the_first_call(tailgate, tmp_path, model, keys, note):
    write_tasks(tmp_path, 20)
    said = tailgate("experiment", write_experiment(tmp_path, model.url, **keys), "--dry-run", expect=0).stderr
    assert note in said if note else not said


def test_recommender_settings_are_compared_with_retrieval_alone(tailgate, tmp_path, serve):
    def last_first(request):
        last = chr(ord("A") + len(shown_ids(request)) - 1)
        answer_with_usage(request, json.dumps({"ranked_items": [last]}))

    ranker = serve(Http1Server(last_first))
    build_index(tailgate)
    (tmp_path / "gateway.yaml").write_text(json.dumps(shop_configuration({"ranker": ranker}, model_weight=1)))
    write_tasks(tmp_path, 20, lambda _: {"candidates": IDS[:4], "relevant": [IDS[3]]})
    keys = {"recommend": "gateway.yaml", "prompt": None, "score": {"mrr": "relevant"}, "shards": 1, "confidence": 0}
    keys |= {"accept": ["quality>=baseline+0.1"], "price": {"ranker": {"in": 1, "out": 1}}}
    file = write_experiment(tmp_path, None, grid={"candidates": [2, 4]}, **keys)
    result = tailgate("experiment", file, "--out", "out", "--json", expect=0).json
    assert [(each["name"], each["config"], each["quality"]["mean"]) for each in result["candidates"]] == [
        ("retrieval", {"route": "none"}, 0.25),
        ("candidates=2", {"candidates": 2}, 0.25),
        ("candidates=4", {"candidates": 4}, 1),
    ]
    assert (result["winner"]["name"], result["winner"]["latency"]["llm_served_rate"]) == ("candidates=4", 1)
    assert (len(ranker.requests), result["cost"]) == (40, pytest.approx(40 * 12e-6))

    assert (
        "did you mean history?" in tailgate("experiment", "clone", "out", "candidates=4", "histroy=1", expect=2).stderr
    )
    tailgate("experiment", "clone", "out", "candidates=4", "history=1", expect=0)
    for _ in range(2):
        resumed = tailgate("experiment", "out", "--resume", "--json", expect=0).json
        assert (resumed["candidates"][3]["config"], len(ranker.requests)) == ({"candidates": 4, "history": 1}, 60)
    sets = {"few": {"candidates": 2, "route": "ranker"}, "all": {"candidates": 4, "route": "ranker"}}
    write_experiment(tmp_path, None, grid={"set": sets}, **keys)
    together = tailgate("experiment", file, "--json", expect=0).json
    assert [each["quality"]["mean"] for each in together["candidates"]] == [0.25, 0.25, 1]
    assert (together["winner"]["config"], len(ranker.requests)) == ({"set": "all"}, 100)
    write_experiment(tmp_path, None, grid={"mode": ["json", "xml"]}, **keys)
    assert "e.yaml:2: mode: " in tailgate("experiment", file, "--dry-run", expect=2).stderr

    write_experiment(tmp_path, None, grid={"candidates": [2, 4]}, **keys)
    write_tasks(tmp_path, 20, lambda _: {"candidates": IDS[1:5], "relevant": [IDS[3]]})
    assert '"candidates" is not what' in tailgate("experiment", "rescore", "out", expect=2).stderr


@pytest.mark.parametrize(("models", "requests", "code"), [("a", 59, 0), ("ab", 71, 4), ("ab", 72, 0)])
def test_finalists_share_the_error_rate_of_the_gates(run, model, models, requests, code):
    """0.95 to the power of 59 is just under 5%, and to that of 72 under half of it."""
    validate = {"concurrency": [1], "requests": requests, "trials": 1}
    run(model, grid={"model": [*models]}, accept=["quality>=0.5", "e2e.p95<=60s"], validate=validate, expect=code)
