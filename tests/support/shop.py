"""A small shop for the recommender's tests, and scripts for a mock ranker."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from .chat_mock import stream
from .gateway import Gateway, start_gateway
from .http_client import Reply, fetch
from .mock_routes import Route, answering
from .mock_servers import Request, event
from .tailgate import Tailgate

IDS = [str(number) for number in range(100, 160)]
STEPS = ["retrieve", "assemble", "infer", "validate"]


def title_of(item: str) -> str:
    return f"{['mug', 'tent', 'lamp'][int(item) % 3]} number {item}"


def build_index(tailgate: Tailgate, *flags: object, changes: Mapping[str, Mapping[str, object]] | None = None) -> Path:
    """The lower an id, the more users have bought it. `changes` are by id, and may add items."""
    items = {
        item: {"title": title_of(item), "in_stock": int(item) % 2 == 0, "image_url": f"https://shop.test/{item}.jpg"}
        for item in IDS
    }
    for item, fields in (changes or {}).items():
        items[item] = {**items.get(item, {}), **fields}
    lines = (json.dumps({"item_id": item, **fields}) for item, fields in items.items())
    (tailgate.cwd / "items.jsonl").write_text("\n".join(lines))
    events = (f"u{user},{item},{1700000000 + user}" for user in range(len(IDS)) for item in IDS[: user + 1])
    (tailgate.cwd / "events.csv").write_text("\n".join(["user_id,item_id,timestamp", *events]))
    tailgate("index", "--items", "items.jsonl", "--events", "events.csv", "--out", "shop.idx", *flags, expect=0)
    return tailgate.cwd / "shop.idx"


def shop_configuration(upstreams: Mapping[str, Any], **section: object) -> dict[str, Any]:
    """Each upstream, a server or its settings, gets a route of its name. The deadline is out of any test's way."""
    config: dict[str, Any] = {"listen": "127.0.0.1:0", "recommend": {"index": "shop.idx", "deadline": "20s", **section}}
    if upstreams:
        config["upstreams"] = {name: each if isinstance(each, dict) else each.url for name, each in upstreams.items()}
        config["routes"] = {name: {"targets": [name]} for name in upstreams}
        config["recommend"].setdefault("route", next(iter(upstreams)))
    return config


@dataclass(frozen=True)
class Shop:
    gateway: Gateway

    def post(self, body: object, headers: Mapping[str, str] | None = None) -> Reply:
        return fetch(self.gateway.port, "/v1/recommend", body, headers)

    def ask(self, headers: Mapping[str, str] | None = None, **session: Any) -> dict[str, Any]:
        """Checks what holds for every reply."""
        reply = self.post(session, headers)
        assert reply.status == 200, reply.body
        answer: dict[str, Any] = reply.json
        items, scores = answer["ranked_items"], answer["scores"]
        assert len(set(items)) == len(items) == len(scores) <= session.get("k", 10)
        assert all(isinstance(score, int) and 1 <= score <= 10 for score in scores)
        assert scores == sorted(scores, reverse=True)
        assert len(answer.get("reasons", [])) == (len(items) if session.get("explain") else 0)
        assert ("why" in answer) == (answer["served_by"] == "retrieval")
        assert list(answer["timings_ms"]) == [*STEPS, "total"]
        assert sum(answer["timings_ms"][step] for step in STEPS) == pytest.approx(answer["timings_ms"]["total"])
        return answer


@pytest.fixture
def shop(tailgate: Tailgate) -> Callable[..., Shop]:
    """`shop(RANKER, others={NAME: SERVER}, top={...}, KEY=VALUE, ...)`; the keys are the recommend section's."""

    def start(
        ranker: Any = None,
        others: Mapping[str, Any] | None = None,
        top: Mapping[str, object] | None = None,
        env: Mapping[str, str] | None = None,
        **section: object,
    ) -> Shop:
        if not (tailgate.cwd / "shop.idx").exists():
            build_index(tailgate)
        upstreams = {"ranker": ranker, **(others or {})} if ranker else {}
        return Shop(start_gateway(tailgate, {**shop_configuration(upstreams, **section), **(top or {})}, env))

    return start


def text_of(message: Mapping[str, Any]) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def session_text(request: Request) -> str:
    return text_of(json.loads(request.body)["messages"][-1])


def shown_ids(request: Request) -> list[str]:
    return re.findall(r'^[A-Za-z]\) title: "\w+ number (\d+)', session_text(request), re.MULTILINE)


def saying(text: str, finish_reason: str = "stop") -> Route:
    """Streamed in pieces of five characters, if a stream is asked for."""

    def script(request: Request) -> None:
        if json.loads(request.body).get("stream"):
            pieces = b"".join(event(text[at : at + 5]) for at in range(0, len(text), 5))
            request.answer(body=pieces + event("", finish_reason) + b"data: [DONE]\n\n")
        else:
            answering({"choices": [{"message": {"content": text}, "finish_reason": finish_reason}]})(request)

    return script


def ranking(labels: Sequence[object], **members: object) -> Route:
    return saying(json.dumps({"ranked_items": list(labels), **members}))


def calling_tool(arguments: object) -> Route:
    call = {"index": 0, "id": "1", "function": {"name": "rank_items", "arguments": json.dumps(arguments)}}
    body = stream({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]})
    return lambda request: request.answer(body=body + b"data: [DONE]\n\n")


def latest_of(scripts: Sequence[Route]) -> Route:
    """For a model whose behaviour a test changes, by adding to the list."""

    def script(request: Request) -> None:
        scripts[-1](request)

    return script
