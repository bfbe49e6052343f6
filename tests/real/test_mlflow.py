"""Experiments against a real MLflow server."""

from contextlib import closing

import pytest

from support import Process, reserve_port
from support.experiments import answer_by_skill, by_name, write_experiment, write_tasks
from support.mock_servers import Http1Server

from .servers import ModelServer, environment, program, wait_until_ready

API = "/api/2.0/mlflow"


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    server = ModelServer(reserve_port())
    argv = [program("mlflow"), "server", "--host", "127.0.0.1", "--port", server.port, "--workers", 1]
    argv += ["--backend-store-uri", f"sqlite:///{folder}/runs.db"]
    env = environment(folder) | {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with closing(Process(argv, cwd=folder, env=env)) as process:
        wait_until_ready(process, server, "/health")
        server.ask(f"{API}/experiments/get?experiment_id=0")  # Its first request sets up the store.
        yield server


def runs_of(mlflow, quoted_name):
    experiment = mlflow.ask(f"{API}/experiments/get-by-name?experiment_name={quoted_name}")["experiment"]
    runs = mlflow.ask(f"{API}/runs/search", {"experiment_ids": [experiment["experiment_id"]]})["runs"]
    return sorted(runs, key=lambda run: run["info"]["run_name"])


def values(run, kind):
    return {entry["key"]: entry["value"] for entry in run["data"][kind]}


def history(mlflow, run, key):
    points = mlflow.ask(f"{API}/metrics/get-history?run_id={run['info']['run_id']}&metric_key={key}")["metrics"]
    return sorted((point["step"], point["value"]) for point in points)


def test_each_candidate_is_a_run_with_a_point_for_each_shard(mlflow, tailgate, tmp_path, serve):
    write_tasks(tmp_path, 80)
    keys = {
        "grid": {"model": ["good", "m10"], "request": {"temperature": [0]}},
        "score": {"exact": "answer", "name": "../odd@name"},
        "validate": {"concurrency": [2], "requests": 10},
    }
    file = write_experiment(tmp_path, serve(Http1Server(answer_by_skill)).url, **keys)
    env = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{mlflow.port}/", "MLFLOW_EXPERIMENT_NAME": "a & é"}
    ended = tailgate("experiment", file, "--out", "out", "--json", env=env, expect=0)
    assert "MLflow" not in ended.stderr

    good, weak = runs = runs_of(mlflow, "a%20%26%20%C3%A9")
    for run in runs:
        candidate = by_name(ended.json)[run["info"]["run_name"]]
        metrics = values(run, "metrics")
        assert run["info"]["status"] == "FINISHED"
        assert values(run, "params") == {"model": candidate["config"]["model"], "request.temperature": "0"}
        assert values(run, "tags")["tailgate.state"] == candidate["state"]
        assert [metrics[key] for key in ("quality", "quality_low", "quality_high")] == [*candidate["quality"].values()]
        assert metrics["calls"] == candidate["calls"]
    assert history(mlflow, good, "n") == [(1, 20), (2, 40), (3, 60), (4, 80)]
    assert len(history(mlflow, weak, "n")) < 4
    assert values(good, "tags")["tailgate.winner"] == "true"
    served = ended.json["winner"]["validation"][0]["e2e_ms"]
    assert values(good, "metrics")["concurrency_2.e2e_p99_ms"] == served["p99"]


def test_a_resume_goes_on_with_the_same_runs_and_makes_up_for_an_outage(mlflow, tailgate, tmp_path, serve):
    write_tasks(tmp_path, 80)
    url = serve(Http1Server(answer_by_skill)).url
    up, down = ({"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}"} for port in (mlflow.port, reserve_port()))
    tailgate("experiment", write_experiment(tmp_path, url, limits={"calls": 10}), "--out", "out", env=up, expect=4)
    assert [run["info"]["status"] for run in runs_of(mlflow, "e")] == ["KILLED"] * 2

    resume = ["experiment", write_experiment(tmp_path, url), "--out", "out", "--resume"]
    assert "MLflow lacks some results" in tailgate(*resume, env=down, expect=0).stderr
    tailgate(*resume, env=up, expect=0)
    good, weak = runs_of(mlflow, "e")
    assert good["info"]["status"] == weak["info"]["status"] == "FINISHED"
    assert values(good, "metrics")["n"] == 80
