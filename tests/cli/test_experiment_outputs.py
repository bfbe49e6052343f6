"""An experiment's page, its ranking metrics against trec_eval's, and an MLflow that fails."""

import json
import random
import shutil

import pytest
import pytrec_eval

from support import REPOSITORY, read_json, reserve_port
from support.chat_mock import answer_with_usage, refuse
from support.experiments import answer_by_skill, task_of, write_experiment, write_tasks
from support.mock_routes import Routes, answering
from support.mock_servers import Http1Server
from support.pages import HOSTILE, Page

METRICS = {
    "mrr": "recip_rank",
    "map": "map",
    "map@5": "map_cut_5",
    "ndcg": "ndcg",
    "ndcg@5": "ndcg_cut_5",
    "ndcg@10": "ndcg_cut_10",
    "recall@5": "recall_5",
    "recall@10": "recall_10",
}


def test_ranking_metrics_agree_with_trec_eval(tailgate, tmp_path, serve):
    seeded = random.Random(8)
    items = [f"item-{i}" for i in range(25)]
    grades = [{item: seeded.randint(0, 3) for item in seeded.sample(items, seeded.randint(1, 12))} for _ in range(200)]
    grades = [each if any(each.values()) else dict.fromkeys(each, 1) for each in grades]
    rankings = [seeded.sample(items, seeded.randint(1, 20)) for _ in grades]
    write_tasks(tmp_path, len(grades), lambda i: {"relevant": grades[i]})
    model = serve(Http1Server(lambda request: answer_with_usage(request, json.dumps(rankings[task_of(request)]))))
    keys = {"grid": {"model": ["m"]}, "score": [{name: "relevant"} for name in METRICS], "accept": ["quality>=0"]}
    result = tailgate("experiment", write_experiment(tmp_path, model.url, **keys), "--json", expect=0).json

    evaluator = pytrec_eval.RelevanceEvaluator({str(i): each for i, each in enumerate(grades)}, {*METRICS.values()})
    runs = {str(i): {item: -float(rank) for rank, item in enumerate(each)} for i, each in enumerate(rankings)}
    theirs = evaluator.evaluate(runs).values()
    expected = {ours: sum(each[name] for each in theirs) / len(grades) for ours, name in METRICS.items()}
    assert result["winner"]["scorers"] == pytest.approx(expected, abs=1e-6)


def test_the_page_names_the_winner_and_keeps_replies_and_categories_as_text(tailgate, tmp_path, serve):
    def script(request):
        if task_of(request) == 3:
            answer_with_usage(request, HOSTILE)
        else:
            answer_by_skill(request)

    write_tasks(tmp_path, 40, lambda i: {"category": HOSTILE if i == 3 else "plain"})
    tailgate("experiment", write_experiment(tmp_path, serve(Http1Server(script)).url), "--out", "out", expect=0)
    page = Page(tmp_path / "out/report.html")
    assert page.headline.endswith("good wins")
    assert "0.975" in page.text
    assert "1 of 1" in page.text
    assert HOSTILE not in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("baseline", "shards", "code", "verdict"),
    [
        ("m10", 1, 3, "m10, stays for want of a better one, although it misses the rules too."),
        ("m10", 4, 3, "m10, stays for want of a better one, although it misses the rules too."),
        ("m50", 4, 4, "m50, stays."),
    ],
    ids=["rejected", "stopped early", "undecided"],
)
def test_a_baseline_that_stays_is_not_passed_off_as_good(tailgate, tmp_path, serve, baseline, shards, code, verdict):
    write_tasks(tmp_path, 40)
    url = serve(Http1Server(answer_by_skill)).url
    file = write_experiment(tmp_path, url, grid={"model": [baseline, "m0"]}, shards=shards)
    assert verdict in " ".join(tailgate("experiment", file, "--out", "out", expect=code).stdout.split())
    assert verdict in Page(tmp_path / "out/report.html").text


@pytest.mark.parametrize(("validate", "is_marked"), [(None, True), ({"requests": 5}, False)])
def test_the_star_is_explained_only_where_a_time_has_one(tailgate, tmp_path, serve, validate, is_marked):
    write_tasks(tmp_path, 40)
    url = serve(Http1Server(answer_by_skill)).url
    file = write_experiment(tmp_path, url, grid={"model": ["good"]}, validate=validate)
    shown = tailgate("experiment", file, "--out", "out", expect=0).stdout
    assert (shown.count("*"), "* contended" in shown) == (2 * is_marked, is_marked)
    page = Page(tmp_path / "out/report.html").text
    assert ("* Contended" in page, "A time with *" in page) == (is_marked, is_marked)


def test_a_clone_keeps_the_name_that_stored_folders_know_it_by(tailgate, tmp_path, serve):
    write_tasks(tmp_path, 40)
    tailgate(
        "experiment", write_experiment(tmp_path, serve(Http1Server(answer_by_skill)).url), "--out", "out", expect=0
    )
    cloned = tailgate("experiment", "clone", "out", "good", "prompt=Answer briefly: {{question}}", "--json", expect=0)
    assert cloned.json["name"] == "good,prompt:82ddec"


def test_a_stored_experiment_finds_its_mlflow_runs_by_the_same_keys(tailgate, tmp_path, serve):
    folder = shutil.copytree(REPOSITORY / "tests/stored/format-1/experiment", tmp_path / "a-stored-folder")
    mlflow = serve(Routes({"*": answering({"runs": [{"info": {"run_id": "r"}}]})}))
    env = {"MLFLOW_TRACKING_URI": mlflow.origin, "MLFLOW_EXPERIMENT_ID": "1"}
    tailgate("experiment", folder / "source/grid.yaml", "--out", f"{folder}/", "--resume", env=env, expect=0)
    filters = [body["filter"] for body in mlflow.bodies("/api/2.0/mlflow/runs/search")]
    assert filters == [f"tags.`tailgate.key` = '85057368e0b07ec2-{index}'" for index in range(3)]


@pytest.mark.parametrize("trouble", ["closed", "refusing", "not_http"])
def test_an_mlflow_that_fails_loses_no_result_and_shows_no_token(tailgate, tmp_path, serve, trouble):
    token = "mlflow-token-0123456789"
    refusing = serve(Http1Server(lambda request: refuse(request, 401, f"bad token {token}")))
    uri = {
        "closed": f"http://127.0.0.1:{reserve_port()}",
        "refusing": f"{refusing.url}/chat/completions",  # The only path that reaches the mock's script.
        "not_http": "sqlite:///m.db",
    }[trouble]
    write_tasks(tmp_path, 40)
    file = write_experiment(tmp_path, serve(Http1Server(answer_by_skill)).url)
    env = {"MLFLOW_TRACKING_URI": uri, "MLFLOW_TRACKING_TOKEN": token}
    ended = tailgate("experiment", file, "--out", "out", "--json", env=env, expect=0)
    assert ended.json["winner"]["name"] == read_json(tmp_path / "out/result.json")["winner"]["name"] == "good"
    assert "MLflow" in ended.stderr
    assert token not in ended.stderr
    if trouble == "refusing":
        assert "HTTP 401: " in ended.stderr
        assert refusing.requests[0].headers["authorization"] == f"Bearer {token}"
