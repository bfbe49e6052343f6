"""A scripted model for experiments, and their files."""

import json
import re
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .chat_mock import answer_with_usage, body_of, prompt_of
from .mock_servers import Http1Server, Request


def task_of(request: Request) -> int:
    return int(re.findall(r"q(\d+)", prompt_of(request))[-1])


def answer_by_skill(request: Request) -> None:
    """A model named as in `m80` gets four of five tasks right. Any other gets all."""
    skill = re.fullmatch(r"\D*(\d+)", body_of(request)["model"])
    is_right = not skill or task_of(request) % 10 * 10 < int(skill[1])
    answer_with_usage(request, f"a{task_of(request)}" if is_right else "wrong")


def calls_of(server: Http1Server) -> Counter[tuple[str, int]]:
    """How often each model was asked each task."""
    return Counter((body_of(request)["model"], task_of(request)) for request in server.requests)


def write_tasks(folder: Path, count: int, more: Callable[[int], dict[str, Any]] = lambda _: {}) -> None:
    rows = ({"question": f"q{i}", "answer": f"a{i}", **more(i)} for i in range(count))
    (folder / "tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_experiment(folder: Path, url: str | None, **keys: Any) -> str:
    """One key to a line, in this order. None leaves a key out."""
    usual = {
        "url": url,
        "dataset": "tasks.jsonl",
        "grid": {"model": ["good", "m10"]},
        "prompt": "{{question}}",
        "score": {"exact": "answer"},
        "accept": ["quality>=0.5"],
        "shards": 4,
    }
    lines = (f"{key}: {json.dumps(value)}\n" for key, value in {**usual, **keys}.items() if value is not None)
    (folder / "e.yaml").write_text("".join(lines))
    return "e.yaml"


def write_command(folder: Path, name: str, body: str) -> str:
    """A script that runs `body` for each line, which it has as `asked`, and prints what that returns."""
    indented = "".join(f"    {line}\n" for line in body.splitlines())
    loop = "for line in sys.stdin:\n    print(json.dumps(answer(json.loads(line))))\n"
    (folder / name).write_text(
        f"#!{sys.executable} -S\nimport json, os, sys, time\ndef answer(asked):\n{indented}{loop}"
    )
    (folder / name).chmod(0o755)
    return f"./{name}"


def by_name(result: dict[str, Any]) -> dict[str, Any]:
    return {candidate["name"]: candidate for candidate in result["candidates"]}


def states(result: dict[str, Any]) -> dict[str, str]:
    return {candidate["name"]: candidate["state"] for candidate in result["candidates"]}
