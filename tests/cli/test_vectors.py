"""How `index` gets vectors, from a .npy file or an embeddings endpoint."""

import gzip
import io
import json
import signal
import socket
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np
import pytest

from support import Tailgate, reserve_port, wait_for
from support.gateway import start_gateway
from support.http_client import fetch
from support.mock_servers import Listener, Request, read_request

INDEX = ("index", "--items", "items.jsonl", "--out", "shop.idx", "--json")
TITLES = [f"Mug {number}" for number in range(20)]
GOOD = np.array([[1, -2, 0.5], [0, 2**-20, 2**-21], [0, 0, 0], [7, 1024, -3]], dtype=np.float32)


def write_items(tailgate: Tailgate, titles: list[str]) -> None:
    lines = (json.dumps({"item_id": number, "title": title}) + "\n" for number, title in enumerate(titles))
    (tailgate.cwd / "items.jsonl").write_text("".join(lines))


def index_holds(tailgate: Tailgate, vectors: object) -> bool:
    """A small index stores its unit vectors as they are, in the items' order."""
    wide = np.array(vectors, dtype=np.float64)
    lengths = np.sqrt((wide * wide).sum(axis=1, keepdims=True))
    unit = wide * (1 / np.where(lengths > 0, lengths, 1))
    return unit.astype("<f4").tobytes() in (tailgate.cwd / "shop.idx").read_bytes()


def npy(array: np.ndarray, version: tuple[int, int] = (1, 0)) -> bytes:
    out = io.BytesIO()
    np.lib.format.write_array(out, array, version)
    return out.getvalue()


def with_value(value: float, dtype: str, order: str = "C") -> bytes:
    array = GOOD.astype(dtype, order=order)
    array[3, 1] = value
    return npy(array)


READABLE = {
    **{dtype: npy(GOOD.astype(dtype)) for dtype in ("<f2", ">f2", "<f4", ">f4", "<f8", ">f8")},
    "by column": npy(np.asfortranarray(GOOD)),
    "version 2": npy(GOOD, (2, 0)),
    "version 3": npy(GOOD, (3, 0)),
    "Python 2": npy(GOOD).replace(b"(4, 3), }  ", b"(4L, 3L), }"),
    "gzip": gzip.compress(npy(GOOD)),
}
UNREADABLE = {
    "row 4 holds NaN, at [3, 1]": with_value(np.nan, "f4", "F"),
    "row 4 holds infinity": with_value(-np.inf, "f2"),
    "a number too large": with_value(1e300, "f8"),
    "3 rows, but there are 4 items\nhint: transpose": npy(GOOD.T),
    "has 1 axis": npy(GOOD[:, 0]),
    "has 3 axes": npy(GOOD[:, None]),
    "0 dimensions": npy(GOOD[:, :0]),
    'type is "<i8"': npy(GOOD.astype("<i8")),
    'type is "|O"': npy(GOOD.astype(object)),
    "ends before its last vector": npy(GOOD)[:-1],
    "more bytes follow": npy(GOOD) * 2,
    "header is damaged": npy(GOOD).replace(b"(4, 3)", b"(4, x)"),
    "version 9": npy(GOOD).replace(b"NUMPY\x01", b"NUMPY\x09"),
    "zip archive": b"PK\x03\x04" + bytes(30),
    "not a .npy file": b"0.1,0.2,0.3\n",
    "is empty": b"",
}


@pytest.mark.parametrize("form", READABLE)
def test_each_form_of_npy_gives_the_same_vectors(tailgate: Tailgate, form: str) -> None:
    write_items(tailgate, TITLES[:4])
    (tailgate.cwd / "v.npy").write_bytes(READABLE[form])
    tailgate(*INDEX, "--embeddings", "v.npy", expect=0)
    assert index_holds(tailgate, GOOD)


@pytest.mark.parametrize("message", UNREADABLE)
def test_a_wrong_npy_is_refused(tailgate: Tailgate, message: str) -> None:
    write_items(tailgate, TITLES[:4])
    (tailgate.cwd / "v.npy").write_bytes(UNREADABLE[message])
    result = tailgate(*INDEX, "--embeddings", "v.npy", expect=2)
    assert "v.npy: " in result.stderr
    assert message in result.stderr
    assert not (tailgate.cwd / "shop.idx").exists()


def vector_of(text: str) -> list[int]:
    return [byte - 128 for byte in zlib.crc32(text.encode()).to_bytes(4)]


def texts_of(request: Request) -> list[str]:
    return json.loads(request.body)["input"]


def reply(request: Request, data: object) -> None:
    request.answer(body=json.dumps({"data": data}).encode())


def embed(request: Request, vector: Callable[[str], object] = vector_of) -> None:
    """Last text first, so that only `index` tells which is which."""
    reply(request, [{"embedding": vector(text), "index": at} for at, text in enumerate(texts_of(request))][::-1])


def refuse(request: Request, status: int, message: str, *headers: str) -> None:
    request.answer(*headers, body=json.dumps({"error": {"message": message}}).encode(), status=status)


class Embedder(Listener):
    def __init__(self) -> None:
        self.script: Callable[[Request], object] = embed
        self.requests: list[Request] = []
        super().__init__()
        self.command = (*INDEX, "--embed-url", self.url, "--embed-model", "small", "--embed-batch", 4)

    def serve(self, client: socket.socket, number: int) -> None:
        with client.makefile("rb") as reader:
            while request := read_request(reader, client, number):
                with self.lock:
                    request.number = len(self.requests)
                    self.requests.append(request)
                self.script(request)

    def take_texts(self) -> list[str]:
        requests, self.requests = self.requests, []
        return sorted(text for request in requests for text in texts_of(request))


@pytest.fixture
def server(tailgate: Tailgate) -> Iterator[Embedder]:
    write_items(tailgate, TITLES)
    with closing(Embedder()) as embedder:
        yield embedder


def holds_titles(tailgate: Tailgate, titles: list[str] = TITLES) -> bool:
    return index_holds(tailgate, [vector_of(title) for title in titles])


def test_only_new_texts_are_embedded_again(tailgate: Tailgate, server: Embedder) -> None:
    tailgate(*server.command, expect=0)
    assert [len(texts_of(request)) for request in server.requests] == [4] * 5
    assert server.take_texts() == sorted(TITLES)
    assert holds_titles(tailgate)

    titles = ['Tasse "ä"', *TITLES[:0:-1], 'Tasse "ä"', TITLES[5]]
    write_items(tailgate, titles)
    vectors = tailgate(*server.command, expect=0).json["vectors"]
    assert (vectors["embedded"], vectors["cached"]) == (2, 20)
    assert server.take_texts() == ['Tasse "ä"']
    assert holds_titles(tailgate, titles)

    tailgate(*INDEX, "--embed-url", server.url, "--embed-model", "large", expect=0)
    assert server.take_texts() == sorted(set(titles))


def test_passing_failures_are_retried(tailgate: Tailgate, server: Embedder) -> None:
    faults = {
        0: lambda request: refuse(request, 429, "slow down", "Retry-After-Ms: 1"),
        2: lambda request: refuse(request, 503, "loading"),
        3: lambda request: (request.begin(), request.hang_up()),
    }
    server.script = lambda request: faults.get(request.number, embed)(request)
    tailgate(*server.command, expect=0)
    assert len(server.requests) == 5 + len(faults)
    assert holds_titles(tailgate)


def test_failures_that_follow_many_rate_limits_are_given_up_too(tailgate: Tailgate, server: Embedder) -> None:
    server.script = lambda request: refuse(request, 429 if request.number < 8 else 500, "busy", "Retry-After-Ms: 1")
    assert "HTTP 500" in tailgate(*server.command, expect=1).stderr
    assert len(server.requests) == 9


def test_a_server_that_keeps_failing_is_given_up(tailgate: Tailgate, server: Embedder) -> None:
    server.script = lambda request: refuse(request, 500, "out of memory", "Retry-After-Ms: 1")
    assert "HTTP 500: out of memory" in tailgate(*server.command, expect=1).stderr
    assert len(server.requests) == 7


def test_batches_shrink_until_the_server_takes_them(tailgate: Tailgate, server: Embedder) -> None:
    server.script = lambda request: refuse(request, 413, "too many") if len(texts_of(request)) > 2 else embed(request)
    tailgate(*server.command, expect=0)
    assert holds_titles(tailgate)


def test_a_refused_text_is_named(tailgate: Tailgate, server: Embedder) -> None:
    server.script = lambda request: refuse(request, 400, "too long") if "Mug 6" in texts_of(request) else embed(request)
    assert 'item 7 ("Mug 6")' in tailgate(*server.command, expect=1).stderr


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_stopped_build_goes_on_where_it_was(tailgate: Tailgate, server: Embedder, number: int, code: int) -> None:
    server.script = lambda request: request.number > 0 or embed(request)
    process = tailgate.start(*server.command)
    wait_for(lambda: len(server.requests) == 5, "the requests after the first")
    assert process.stop(number).code == code
    assert not (tailgate.cwd / "shop.idx").exists()

    server.take_texts()
    server.script = embed
    tailgate(*server.command, expect=0)
    assert server.take_texts() == sorted(TITLES[4:])
    assert holds_titles(tailgate)


def test_a_damaged_cache_costs_only_the_damaged_vectors(tailgate: Tailgate, server: Embedder) -> None:
    tailgate(*server.command, expect=0)
    cache = tailgate.cwd / "shop.idx.embeddings"
    whole = cache.read_bytes()
    cache.write_bytes(whole[:-3].replace(np.array(vector_of(TITLES[1]), "<f4").tobytes(), bytes(16)))
    assert tailgate(*server.command, expect=0).json["vectors"]["embedded"] == 2
    assert holds_titles(tailgate)
    assert tailgate(*server.command, expect=0).json["vectors"]["embedded"] == 0

    write_items(tailgate, TITLES[:2])
    tailgate(*server.command, expect=0)
    assert cache.stat().st_size < len(whole) / 4
    assert tailgate(*server.command, expect=0).json["vectors"]["cached"] == 2


def test_another_file_is_not_taken_for_the_cache(tailgate: Tailgate, server: Embedder) -> None:
    before = (tailgate.cwd / "items.jsonl").read_bytes()
    assert "not a cache" in tailgate(*server.command, "--embed-cache", "items.jsonl", expect=2).stderr
    assert (tailgate.cwd / "items.jsonl").read_bytes() == before


BAD_REPLIES = {
    "0 vectors for 4 texts": lambda request: reply(request, []),
    "repeated or unknown index": lambda request: reply(request, [{"index": 0, "embedding": [1]}] * 4),
    "not a list of finite numbers": lambda request: embed(request, lambda _: [1, None]),
    "but the others have": lambda request: embed(request, lambda text: [1] * (1 + (text == "Mug 1"))),
    "but earlier ones have 1": lambda request: embed(request, lambda _: [1] * (1 + (request.number > 0))),
    "not JSON": lambda request: request.answer(body=b"<html>"),
}


@pytest.mark.parametrize("message", BAD_REPLIES)
def test_a_wrong_reply_is_refused(tailgate: Tailgate, server: Embedder, message: str) -> None:
    server.script = BAD_REPLIES[message]
    assert message in tailgate(*server.command, expect=1).stderr
    assert not (tailgate.cwd / "shop.idx").exists()


def test_the_key_reaches_the_server_and_no_file_or_message(tailgate: Tailgate, server: Embedder) -> None:
    key = "sk-0123456789abcdefghijklmn"
    command = (*server.command, "--embed-key-env", "KEY")
    server.script = lambda request: refuse(request, 401, f"bad key: {request.headers['authorization']}")
    assert "bad key: Bearer [redacted]" in tailgate(*command, env={"KEY": key}, expect=1).stderr
    assert len(server.requests) == 1
    server.script = embed
    tailgate(*command, env={"KEY": key}, expect=0)
    assert not [file for file in tailgate.cwd.iterdir() if key.encode() in file.read_bytes()]


def test_a_server_that_is_not_there_fails_at_once(tailgate: Tailgate) -> None:
    write_items(tailgate, TITLES)
    result = tailgate(*INDEX, "--embed-url", f"http://127.0.0.1:{reserve_port()}/v1", "--embed-model", "m", expect=1)
    assert "cannot connect" in result.stderr
    assert "--embed-url" in result.stderr


def test_a_query_is_embedded_or_else_done_without(tailgate: Tailgate, server: Embedder) -> None:
    tailgate(*server.command, expect=0)
    gateway = start_gateway(tailgate, {"listen": "127.0.0.1:0", "recommend": {"index": "shop.idx", "deadline": "20s"}})
    server.script = lambda request: embed(request, lambda _: vector_of(TITLES[13]))
    answer = fetch(gateway.port, "/v1/recommend", {"query": "beaker", "k": 3}).json
    assert answer["ranked_items"][0] == "13"
    assert "without" not in answer

    server.script = lambda request: None
    answer = fetch(gateway.port, "/v1/recommend", {"query": "cup", "k": 3, "deadline_ms": 100}).json
    assert (len(answer["ranked_items"]), answer["without"]) == (3, ["embedding"])
    assert gateway.process.stop().code == 0
