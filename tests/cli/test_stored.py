"""Folders that earlier versions wrote, against simulated models, still open whole. Never rewrite one: add another."""

import shutil

import pytest

from support import REPOSITORY, read_json, read_records

STORED = sorted(path.parent for path in (REPOSITORY / "tests/stored").glob("*/*/run.json"))
EXPERIMENTS = sorted(path.parent for path in (REPOSITORY / "tests/stored").glob("*/*/experiment.json"))
FIGURES = ["requests", "errors", "tokens", "throughput", "metrics", "cache", "cost", "groups", "gates", "labels"]


def assert_keeps(now, then):
    """Later versions may add members, and word their messages anew."""
    if isinstance(then, dict):
        for key in then.keys() - {"message"}:
            assert_keeps(now[key], then[key])
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_keeps(*pair)
    else:
        assert now == then


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_folder_gives_its_own_summary_and_replays(tailgate, tmp_path, stored):
    folder = shutil.copytree(stored, tmp_path / "folder")
    then, now = read_json(stored / "summary.json"), tailgate("report", folder, "--json").json
    assert_keeps(now, {key: then[key] for key in FIGURES})
    plan = tailgate("bench", "--url", "127.0.0.1:1", "--trace", folder, "--dry-run", "--json", expect=0).json
    assert plan["requests"] == len(read_records(stored)) == 12


@pytest.mark.parametrize("stored", EXPERIMENTS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_experiment_gives_its_own_result_and_resumes_without_a_call(tailgate, tmp_path, stored):
    folder = shutil.copytree(stored, tmp_path / "folder")
    then = read_json(stored / "result.json")
    for candidate in [then["winner"], *then["candidates"]]:
        del candidate["why"]
    kept = {key: then[key] for key in ["winner", "candidates", "calls", "cost"]}
    assert_keeps(tailgate("experiment", "show", folder, "--json", expect=0).json, kept)
    resume = ["experiment", folder / "source/grid.yaml", "--out", folder, "--resume", "--json"]
    assert_keeps(tailgate(*resume, expect=0).json, kept)
