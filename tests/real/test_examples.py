"""The examples, run by the commands in their READMEs. Only the port and the limit on calls are changed."""

import json
import re
import shlex
import shutil
from contextlib import closing

import pytest

from support import REPOSITORY, Process, reserve_port

from .servers import TIME_LIMIT_S, ModelServer, environment, program, wait_until_ready

LEFT_BY_A_RUN = shutil.ignore_patterns("found", "models", "*.idx")


@pytest.fixture
def run_example(tailgate, model):
    def run(name, calls):
        folder, server = tailgate.cwd, ModelServer(reserve_port())
        shutil.copytree(REPOSITORY / "examples" / name, folder, ignore=LEFT_BY_A_RUN, dirs_exist_ok=True)
        for path in folder.glob("*.yaml"):
            text = path.read_text().replace(":8000", f":{server.port}")
            path.write_text(re.sub(r"calls: \d+", f"calls: {calls}", text))
        readme = (folder / "README.md").read_text().replace("--port 8000", f"--port {server.port}")
        (folder / "models").mkdir()
        for link in re.findall(r"`(models/\w+\.gguf)`", readme):
            (folder / link).symlink_to(model)
        [flags] = re.findall(r"^llama-server (.*) &$", readme, re.MULTILINE)
        *preparation, experiment = map(shlex.split, re.findall(r"^tailgate (.*)", readme, re.MULTILINE))
        argv = [program("llama-server"), *shlex.split(flags), "--offline"]
        with closing(Process(argv, cwd=folder, env=environment(folder))) as llama:
            wait_until_ready(llama, server, "/health")
            for command in preparation:
                tailgate(*command, expect=0)
            ended = tailgate(*experiment, "--json", timeout_s=TIME_LIMIT_S)
        assert ended.code in (0, 3, 4), ended
        assert (folder / "found/report.html").is_file()
        for candidate in ended.json["candidates"]:
            assert candidate["n"] > 0, candidate
            assert {kind for kind, count in candidate["misses"].items() if count} <= {"wrong"}, candidate
        return ended.json["candidates"]

    return run


def test_the_policy_assistant_scores_answer_and_citation_for_eight_candidates(run_example):
    candidates = run_example("policy-assistant", calls=96)
    assert {tuple(each["config"][key] for key in ("model", "prompt", "depth")) for each in candidates} == {
        (model, prompt, depth) for model in ("large", "small") for prompt in ("example", "terse") for depth in (1, 3)
    }
    assert all(set(each["scorers"]) == {"answer", "citation"} for each in candidates)


def test_the_recommender_compares_a_rerankers_settings_with_retrieval(run_example):
    baseline, *others = run_example("recommender", calls=70)
    assert (baseline["name"], baseline["latency"]["llm_served_rate"], len(others)) == ("retrieval", 0, 6)
    assert all(each["latency"]["llm_served_rate"] > 0 for each in others)


def test_each_answer_is_in_the_rule_that_its_task_cites():
    folder = REPOSITORY / "examples/policy-assistant"
    for task in map(json.loads, (folder / "tasks.jsonl").read_text().splitlines()):
        policy = (folder / "policies" / f"{task['category']}.md").read_text()
        [rule] = re.findall(rf"\[{task['source']}\] (.*)", policy)
        assert re.search(rf"\b{task['answer'][0]}\b", rule), task
