"""How an experiment ends and goes on: limits, outages, crashes, orders and rescoring."""

import json
import random
import resource
import signal
import threading
import time
from collections import Counter

import pytest

from support import read_json, reserve_port, wait_for
from support.chat_mock import answer_with_usage, body_of, hang, refuse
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

RUN = ("experiment", "e.yaml", "--out", "out", "--json")
RESUME = (*RUN, "--resume")
BOTH_GOOD = {"model": ["a", "b"]}


class Model(Http1Server):
    """From call number `turn_at` on it does as `then`, for as long as that is set."""

    def __init__(self, turn_at=0, then=None):
        self.turn_at, self.then = turn_at, then
        super().__init__(self._respond)

    def _respond(self, request):
        (self.then if self.then and request.number >= self.turn_at else answer_by_skill)(request)


@pytest.fixture
def begin(tmp_path, serve):
    def with_keys(model=None, **keys):
        model = serve(model or Model())
        write_tasks(tmp_path, 40)
        write_experiment(tmp_path, model.url, **keys)
        return model

    return with_keys


def refusing_a(status):
    return lambda request: refuse(request, status) if body_of(request)["model"] == "a" else answer_by_skill(request)


def journal(folder):
    lines = (folder / "out/journal.jsonl").read_text().split("\n")[:-1]
    return [json.loads(line) for line in lines]


def verdicts(result):
    return [(each["name"], each["state"], each["n"], each["quality"]) for each in result["candidates"]]


def test_a_limit_on_calls_holds_across_resumes_and_part_two(tailgate, tmp_path, begin):
    keys = {"grid": BOTH_GOOD, "validate": {"requests": 10, "trials": 1}}
    model = begin(limits={"calls": 13}, **keys)
    for limit, code, ending in [
        (13, 4, "call_limit"),
        (13, 4, "call_limit"),
        (85, 4, "call_limit"),
        (100, 0, "complete"),
    ]:
        write_experiment(tmp_path, model.url, limits={"calls": limit}, **keys)
        result = tailgate(*RESUME, expect=code).json
        assert (result["calls"], len(model.requests), result["ending"]) == (limit, limit, ending)


@pytest.mark.parametrize("prompt_tokens", [10, 5000], ids=["honest", "bills_more_than_it_was_sent"])
def test_a_limit_on_spend_is_never_passed_and_nearly_used(tailgate, begin, prompt_tokens):
    def dear(request):
        time.sleep(0.005)
        answer_with_usage(request, "x", prompt_tokens=prompt_tokens, completion_tokens=100)

    each = (prompt_tokens + 100) / 1000
    limits = {"spend": 20.5 * each}
    keys = {"price": {"in": 1000, "out": 1000}, "max_tokens": 100, "concurrency": 16, "shards": 1}
    model = begin(Model(then=dear), limits=limits, **keys)
    result = tailgate(*RUN).json
    assert result["ending"] == "spend_limit"
    assert 19 <= len(model.requests) <= 20
    assert result["cost"] == pytest.approx(len(model.requests) * each)


def test_a_call_that_broke_off_counts_toward_the_limit_at_its_greatest_cost(tailgate, begin):
    keys = {"price": {"in": 0, "out": 1000}, "max_tokens": 100, "limits": {"spend": 0.35}}
    model = begin(Model(then=lambda request: request.answer(body=event("a"))), **keys)
    result = tailgate(*RUN, expect=4).json
    assert (result["ending"], len(model.requests)) == ("spend_limit", 3)
    assert any("may have cost up to" in warning for warning in result["warnings"])


def test_calls_cancelled_at_the_time_limit_are_no_sample(tailgate, begin):
    model = begin(Model(then=hang), limits={"time": "1s"})
    result = tailgate(*RUN, expect=4).json
    assert (result["ending"], [each["n"] for each in result["candidates"]]) == ("time_limit", [0, 0])
    asked = len(model.requests)
    assert tailgate(*RESUME, expect=4).json["ending"] == "time_limit"
    assert len(model.requests) == asked


def test_ctrl_c_tears_down_and_resume_repeats_no_finished_call(tailgate, tmp_path, begin):
    model = begin(Model(25, hang), grid=BOTH_GOOD, setup="touch up", teardown="rm up")
    process = tailgate.start(*RUN)
    wait_for(lambda: len(model.requests) == 29, "four calls to hang")
    assert "another process" in tailgate(*RESUME, expect=2).stderr
    stopped = process.stop(signal.SIGINT)
    assert (stopped.code, stopped.json["ending"], stopped.json["winner"]) == (130, "interrupted", None)
    assert not (tmp_path / "up").exists()
    model.then = None
    result = tailgate("experiment", "out", "--resume", "--json", expect=0).json
    assert [(each["n"], each["quality"]["mean"]) for each in result["candidates"]] == [(40, 1), (40, 1)]
    assert Counter(calls_of(model).values()) == {1: 76, 2: 4}


def test_kills_at_random_moments_change_no_verdict_and_repeat_no_finished_call(tailgate, tmp_path, begin):
    keys = {"grid": {"model": ["good", "m80", "m10"]}, "check": "sed -u s/.*/true/", "validate": {"requests": 8}}
    model = begin(**keys)
    whole = tailgate("experiment", "e.yaml", "--out", "whole", "--json", expect=0).json
    chance = random.Random(1)
    finished = set()
    for _ in range(6):
        start = len(model.requests)
        model.turn_at, model.then = start + chance.randrange(1, 25), hang
        process = tailgate.start(*RESUME)
        wait_for(lambda: len(model.requests) >= model.turn_at, "its calls")
        process.stop(signal.SIGKILL)
        lines = journal(tmp_path)
        replies = [(line["candidate"], line["task"]) for line in lines if line.get("for") == "task"]
        assert len(replies) == len(set(replies))
        assert finished <= set(replies)
        finished = set(replies)
        with (tmp_path / "out/journal.jsonl").open("a") as file:
            file.write('{"event":"call","reply":"é'[: chance.randrange(30)])
    model.then = None
    result = tailgate(*RESUME, expect=0).json
    assert verdicts(result) == verdicts(whole)
    assert len(model.requests) - whole["calls"] <= result["calls"] <= whole["calls"] + 6 * 4
    asked = len(model.requests)
    assert tailgate(*RESUME, expect=0).json["candidates"] == result["candidates"]
    assert len(model.requests) == asked


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_trial_that_was_cut_short_opens_and_is_made_up_for(tailgate, tmp_path, begin, number):
    model = begin(Model(54, hang), grid={"model": ["a"]}, validate={"concurrency": 2, "requests": 10, "trials": 2})
    process = tailgate.start(*RUN)
    wait_for(lambda: len(model.requests) == 56, "two calls of the second trial to hang")
    process.stop(number)
    model.then = None
    result = tailgate(*RESUME, expect=0).json
    level = result["winner"]["validation"][0]
    assert (level["requests"]["ok"], result["calls"], len(model.requests)) == (20, 62, 62)
    assert [
        tailgate("report", tmp_path / "out" / trial, "--json").json["requests"]["ok"] for trial in level["trials"]
    ] == [10, 4, 6]


def test_a_full_disk_stops_the_calls_and_loses_only_those_under_way(tailgate, begin):
    model = begin(grid=BOTH_GOOD)
    full = tailgate(*RUN, expect=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000)))
    assert "free some space" in full.stderr
    assert len(model.requests) < 40
    assert [each["n"] for each in tailgate(*RESUME, expect=0).json["candidates"]] == [40, 40]
    assert len(model.requests) <= 80 + 4


def test_show_tells_a_run_that_goes_on_from_one_that_was_killed(tailgate, tmp_path, begin):
    model = begin(Model(5, hang))
    process = tailgate.start(*RUN)
    wait_for(lambda: len(model.requests) == 9, "four calls to hang")
    live = tailgate("experiment", "show", "out", expect=4)
    assert "It is running." in live.stdout
    assert "crash" not in live.stderr
    derived = [tmp_path / "out/result.json", tmp_path / "out/report.html"]
    assert [path.exists() for path in derived] == [False, False]
    process.stop(signal.SIGKILL)
    killed = tailgate("experiment", "show", "out", expect=4)
    assert "It was killed" in killed.stdout
    assert [path.exists() for path in derived] == [True, True]
    assert "under way in a crash, and count at their greatest cost: 4" in " ".join(killed.stderr.split())


def test_a_setting_that_a_crash_left_up_is_torn_down_first(tailgate, tmp_path, begin):
    model = begin(Model(5, hang), setup="mkdir up", teardown="rmdir up")
    process = tailgate.start(*RUN)
    wait_for(lambda: len(model.requests) > 5, "a call to hang")
    process.stop(signal.SIGKILL)
    model.then = None
    tailgate(*RESUME, expect=0)
    assert not (tmp_path / "up").exists()


def test_a_teardown_that_fails_stays_due_until_it_succeeds(tailgate, tmp_path, begin):
    logged = 'echo "{} $TAILGATE_MODEL" >> log'
    model = begin(grid=BOTH_GOOD, setup=logged.format("up"), teardown=logged.format("down") + "; test -e mended")
    for command in (RUN, RESUME):
        said = tailgate(*command, expect=1).stderr
        assert "the teardown command for a: it ended with exit code 1" in said
        assert "the server may still be up" in said
    assert {name for name, _ in calls_of(model)} == {"a"}
    (tmp_path / "mended").touch()
    assert states(tailgate(*RESUME, expect=0).json) == {"a": "accepted", "b": "accepted"}
    assert (tmp_path / "log").read_text().splitlines() == ["up a", *["down a"] * 3, "up b", "down b"]


def test_a_teardown_that_fails_with_no_server_left_holds_up_no_resume(tailgate, tmp_path):
    write_tasks(tmp_path, 40)
    write_experiment(
        tmp_path, f"http://127.0.0.1:{reserve_port()}/v1", setup="echo up >> log; exit 7", teardown="exit 1"
    )
    for command in (RUN, RESUME):
        assert "no server answers, so it counts as torn down" in tailgate(*command, expect=1).stderr
    assert (tmp_path / "log").read_text() == "up\nup\n"


@pytest.mark.parametrize("keys", [{"setup": "exit 7"}, {"retrieve": "exit 7"}])
def test_a_commands_exit_code_is_seen_under_a_parent_that_ignores_its_children(tailgate, begin, keys):
    model = begin(**keys)
    ended = tailgate(*RUN, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert "exit code 7" in ended.stderr
    assert not model.requests


def test_a_setup_that_fails_ends_the_run_with_its_output(tailgate, begin):
    model = begin(setup="echo out of memory; exit 7")
    said = tailgate(*RUN, expect=1).stderr
    assert "exit code 7; its output ends with: out of memory" in said
    assert "answers before setup has run" in said
    assert not model.requests


def test_a_server_that_is_down_ends_the_run_and_leaves_no_folder(tailgate, tmp_path):
    write_tasks(tmp_path, 10)
    write_experiment(tmp_path, f"http://127.0.0.1:{reserve_port()}/v1")
    assert "refused" in tailgate(*RUN, expect=1).stderr.lower()
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("status", "hint"), [(401, "api_key_env"), (404, "model"), (503, "server's log")])
def test_a_server_that_refuses_from_the_start_gives_no_zeros(tailgate, begin, status, hint):
    model = begin(Model(then=lambda request: refuse(request, status)))
    refused = tailgate(*RUN, expect=1)
    assert hint in refused.stderr
    assert [each["n"] for each in refused.json["candidates"]] == [0, 0]
    assert len(model.requests) <= 16
    model.then = None
    assert tailgate(*RUN, expect=0).json["winner"]["quality"]["mean"] == 1


def test_a_first_shard_that_fails_wholly_is_no_outage_if_the_next_task_succeeds(tailgate, begin):
    begin(
        Model(then=lambda request: (refuse if request.number < 2 else answer_by_skill)(request)),
        grid=BOTH_GOOD,
        shards=40,
    )
    assert [each["quality"]["mean"] for each in tailgate(*RUN, expect=0).json["candidates"]] == [39 / 40] * 2


@pytest.mark.parametrize("status", [404, 500])
def test_one_broken_model_is_stopped_and_the_others_go_on(tailgate, begin, status):
    begin(Model(then=refusing_a(status)), grid=BOTH_GOOD)
    result = tailgate(*RUN, expect=0).json
    assert states(result) == {"a": "stopped", "b": "accepted"}
    assert f"with 10 for a; one is: HTTP {status}: broken" in result["warnings"][0]


def test_a_missing_baseline_ends_a_run_that_compares_with_it(tailgate, begin):
    begin(Model(then=refusing_a(404)), grid=BOTH_GOOD, accept=None)
    assert tailgate(*RUN, expect=1).json["candidates"][0]["n"] == 0


def test_an_outage_in_the_middle_costs_no_quality(tailgate, tmp_path, begin, serve):
    def go_down(request):
        model._socket.shutdown(2)
        request.answer(
            "Connection: close", body=b'data: {"choices":[{"delta":{"content":"x"},"finish_reason":"stop"}]}\n\n'
        )

    model = Model(10, go_down)
    write_tasks(tmp_path, 40)
    write_experiment(tmp_path, model.url, grid={"model": ["a"]}, concurrency=1)
    assert tailgate(*RUN, expect=1).json["candidates"][0]["n"] == 11
    model._socket.close()
    write_experiment(tmp_path, serve(Model()).url, grid={"model": ["a"]})
    resumed = tailgate(*RESUME, expect=0)
    assert "url has changed" in resumed.stderr
    assert resumed.json["winner"]["quality"]["mean"] == 39 / 40


def test_a_spent_quota_ends_the_run_but_a_passing_overload_scores_zero(tailgate, begin):
    model = begin(
        Model(5, lambda request: refuse(request, 429, "no quota")), grid={"model": ["a"]}, concurrency=1, shards=1
    )
    spent = tailgate(*RUN, expect=1)
    assert ("no quota" in spent.stderr, spent.json["candidates"][0]["n"]) == (True, 5)
    overloaded = (len(model.requests) + 3, len(model.requests) + 34)
    model.then = lambda request: refuse(request, 429) if request.number in overloaded else answer_by_skill(request)
    assert tailgate(*RESUME, expect=0).json["winner"]["quality"]["mean"] == 38 / 40


def test_a_scorer_that_breaks_books_no_zero_and_rescoring_saves_the_replies(tailgate, tmp_path, begin):
    mended = "return {'score': 5 if asked['reply'] == asked['task']['answer'] else 1}"
    command = write_command(tmp_path, "s.py", f"if asked['reply'] == 'a7': return 9\n{mended}")
    model = begin(grid=BOTH_GOOD, score={"command": command, "range": [1, 5]})
    broken = tailgate(*RUN, expect=1)
    assert "rescore" in broken.stderr
    assert not any(each["misses"]["wrong"] for each in broken.json["candidates"])
    write_command(tmp_path, "s.py", mended)
    assert "e.yaml:5: score: it has changed" in tailgate(*RESUME, expect=2).stderr
    tailgate("experiment", "rescore", "out")
    result = tailgate("experiment", "--resume", "--out", "out/rescored-1", "--json", expect=0).json
    assert [(each["n"], each["quality"]["mean"]) for each in result["candidates"]] == [(40, 1), (40, 1)]
    assert set(calls_of(model).values()) == {1}


def test_rescoring_takes_corrected_answers_makes_no_call_and_leaves_the_folder(tailgate, tmp_path, begin):
    model = begin(grid={"model": ["good", "m0"]}, shards=1)
    first = tailgate(*RUN, expect=0).json
    write_tasks(tmp_path, 40, lambda _: {"answer": "wrong"})
    result = tailgate("experiment", "rescore", "out", "e.yaml", "--out", "anew", "--json", expect=0).json
    assert (states(result), result["calls"]) == ({"good": "rejected", "m0": "accepted"}, 0)
    assert by_name(result)["m0"]["latency"] == by_name(first)["m0"]["latency"]
    assert len(model.requests) == 80
    assert tailgate("experiment", "show", "out", "--json").json["candidates"] == first["candidates"]
    write_tasks(tmp_path, 40, lambda i: {"question": "other"} if i == 2 else {})
    assert 'tasks.jsonl:3: "question" is not what' in tailgate("experiment", "rescore", "out", expect=2).stderr


def test_stop_and_clone_take_effect_at_the_next_shard(tailgate, begin):
    released = threading.Event()

    def held(request):
        released.wait(30)
        (refuse(request, 404) if body_of(request)["model"] == "slip" else answer_by_skill(request))

    model = begin(Model(25, held), grid=BOTH_GOOD)
    process = tailgate.start(*RUN)
    wait_for(lambda: len(model.requests) > 25, "the second shard")
    assert "at the next shard" in tailgate("experiment", "stop", "out", "b", expect=0).stdout
    assert tailgate("experiment", "clone", "out", "a", "model=c", "--json", expect=0).json["name"] == "c"
    tailgate("experiment", "clone", "out", "a", "model=slip", expect=0)
    for order, message in [
        (["stop", "out", "z"], "the candidates are a b"),
        (["clone", "out", "a", "model=c"], "a candidate already"),
        (["clone", "out", "a", "depth=1"], 'no key "depth"'),
        (["clone", "out", "a", "prompt={{hint}}"], 'no "hint"'),
    ]:
        assert message in tailgate("experiment", *order, expect=2).stderr
    released.set()
    result = process.wait().json
    assert [each[:3] for each in verdicts(result)] == [
        ("a", "accepted", 40),
        ("b", "stopped", 20),
        ("c", "accepted", 40),
        ("slip", "stopped", 0),
    ]
    later = [
        (body_of(each)["model"], task_of(each)) for each in model.requests[40:] if body_of(each)["model"] != "slip"
    ]
    assert set(later[:20]) == {("c", task_of(each)) for each in model.requests[:40]}

    tailgate("experiment", "clone", "out", "c", "request.seed=1", expect=0)
    assert by_name(tailgate(*RESUME, expect=0).json)["c,seed=1"]["n"] == 40


def test_nothing_is_written_over(tailgate, tmp_path, begin):
    model = begin()
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes.txt").write_text("mine")
    for command in (RUN, RESUME):
        assert "holds other files" in tailgate(*command, expect=2).stderr
    (tmp_path / "out/notes.txt").unlink()
    tailgate(*RUN, expect=0)
    assert "--resume" in tailgate(*RUN, expect=2).stderr

    write_experiment(tmp_path, model.url, prompt="Say {{question}}")
    assert "e.yaml:4: prompt: it has changed" in tailgate(*RESUME, expect=2).stderr
    write_experiment(tmp_path, model.url)
    write_tasks(tmp_path, 41)
    assert "e.yaml:2: dataset: it has changed" in tailgate(*RESUME, expect=2).stderr

    terms = tmp_path / "out/experiment.json"
    terms.write_text(json.dumps({**read_json(terms), "format": 2}))
    for command in (RESUME, ("experiment", "show", "out")):
        assert "format 2 is newer" in tailgate(*command, expect=2).stderr
