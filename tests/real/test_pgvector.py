"""Vectors in a real PostgreSQL, and from real embedding servers."""

import os
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest

from support import Result, Tailgate, wait_for
from support.gateway import Gateway, start_gateway
from support.http_client import fetch

from .postgres import PASSWORD, Postgres, postgres
from .servers import MODEL, ModelServer

ITEMS = 2000
CONFIG = {"listen": "127.0.0.1:0", "recommend": {"index": "shop.idx", "deadline": "20s", "cache": "off"}}
SERVERS = "FROM pg_stat_activity WHERE application_name = 'tailgate'"


@pytest.fixture(scope="module")
def running() -> Iterator[Postgres]:
    with postgres() as database:
        yield database


@pytest.fixture
def database(running: Postgres) -> Postgres:
    running.ask("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return running


def tables(database: Postgres) -> list[str]:
    return database.ask("SELECT relname FROM pg_class WHERE relkind = 'r' AND relname LIKE 'tailgate%' ORDER BY oid")


def vectors_of(seed: int, rows: int = ITEMS, dimensions: int = 8) -> np.ndarray:
    vectors = np.random.default_rng(seed).standard_normal((rows, dimensions), dtype=np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def build(tailgate: Tailgate, url: str, vectors: np.ndarray, expect: int = 0) -> Result:
    rows = (f"it's-{row},word{row}\n" for row in range(len(vectors)))
    (tailgate.cwd / "items.csv").write_text("item_id,title\n" + "".join(rows))
    np.save(tailgate.cwd / "v.npy", vectors)
    flags = ("--items", "items.csv", "--embeddings", "v.npy", "--out", "shop.idx", "--pgvector", url)
    return tailgate("index", *flags, expect=expect)


def serve(tailgate: Tailgate) -> Gateway:
    return start_gateway(tailgate, CONFIG, {"PGPASSWORD": PASSWORD})


def ask(gateway: Gateway, **session: object) -> Any:
    reply = fetch(gateway.port, "/v1/recommend", {"k": 5, **session})
    assert reply.status == 200
    assert len(reply.json["ranked_items"]) == 5
    return reply.json


def nearest(vectors: np.ndarray, aim: np.ndarray, skip: int = 0) -> list[str]:
    return [f"it's-{row}" for row in np.argsort(-(vectors @ aim))[skip : skip + 5]]


def finds_nearest(gateway: Gateway, vectors: np.ndarray, row: int = 77) -> bool:
    return ask(gateway, vector=vectors[row].tolist())["ranked_items"] == nearest(vectors, vectors[row])


def test_searches_go_through_the_graph_and_agree_with_exact_search(tailgate: Tailgate, database: Postgres) -> None:
    vectors = vectors_of(1, 5000)
    vectors[0] = 0
    vectors[9, 0] = 1e-44
    build(tailgate, database.url, vectors)
    assert database.ask(f"SELECT count(*) FROM {tables(database)[0]}") == ["4999"]
    gateway = serve(tailgate)
    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(lambda row: finds_nearest(gateway, vectors, row), range(100, 164)))
    assert ask(gateway, history=["it's-9"])["ranked_items"] == nearest(vectors, vectors[9], skip=1)
    assert "without" not in ask(gateway, history=["it's-0"])
    assert "without" not in ask(gateway, history=["it's-9", "it's-10"], cart=["it's-11"])
    assert gateway.process.stop().code == 0

    scans = "SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname NOT LIKE '%pkey'"
    wait_for(lambda: int(database.ask(scans)[0]) >= 65, "the graph to have been used")
    assert not [file for file in tailgate.cwd.iterdir() if PASSWORD.encode() in file.read_bytes()]


def test_vectors_too_long_for_full_precision_are_indexed_at_half(tailgate: Tailgate, database: Postgres) -> None:
    vectors = vectors_of(2, 20, 3072)
    build(tailgate, database.url, vectors)
    assert ask(serve(tailgate), vector=vectors[7].tolist())["ranked_items"][0] == "it's-7"
    assert "up to 4000 dimensions" in build(tailgate, database.url, vectors_of(2, 2, 4001), expect=2).stderr


def test_a_server_keeps_its_own_table_through_rebuilds(tailgate: Tailgate, database: Postgres) -> None:
    generations = [vectors_of(seed, 200) for seed in range(5)]
    build(tailgate, database.url, generations[0])
    gateway = serve(tailgate)
    assert finds_nearest(gateway, generations[0])
    for vectors in generations[1:4]:
        build(tailgate, database.url, vectors)
    assert finds_nearest(gateway, generations[0])
    served, _, newest = tables(database)

    assert gateway.reload(CONFIG)
    assert finds_nearest(gateway, generations[3])
    locks = "SELECT count(DISTINCT objid) FROM pg_locks WHERE locktype = 'advisory'"
    wait_for(lambda: database.ask(locks) == ["1"], "the old connections to close")
    build(tailgate, database.url, generations[4])
    assert tables(database)[:-1] == [newest] != [served]
    assert gateway.process.stop().code == 0


def test_replies_go_on_while_the_database_is_stuck_or_down(tailgate: Tailgate, database: Postgres) -> None:
    vectors = vectors_of(3, 200)
    build(tailgate, database.url, vectors)
    gateway = serve(tailgate)
    assert finds_nearest(gateway, vectors)

    stuck = [database.process.pid, *map(int, database.ask(f"SELECT pid {SERVERS}"))]
    for pid in stuck:
        os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(lambda: "without" in ask(gateway, history=["it's-1"], deadline_ms=100), "a search to time out")
        for _ in range(10):
            ask(gateway, history=["it's-1"], deadline_ms=50)
    finally:
        for pid in stuck:
            os.kill(pid, signal.SIGCONT)
    wait_for(lambda: finds_nearest(gateway, vectors), "searches to work again")

    database.stop()
    try:
        assert ask(gateway, history=["it's-1"])["without"] == ["pgvector"]
        started_without = serve(tailgate)
        assert ask(started_without, history=["it's-1"])["without"] == ["pgvector"]
    finally:
        database.start()
    for each in (gateway, started_without):
        wait_for(lambda each=each: finds_nearest(each, vectors), "the connections to come back")
        assert each.process.stop().code == 0


def test_a_table_that_is_gone_is_named(tailgate: Tailgate, database: Postgres) -> None:
    build(tailgate, database.url, vectors_of(3, 20))
    gateway = serve(tailgate)
    assert "without" not in ask(gateway, history=["it's-1"])
    (table,) = tables(database)
    database.ask(f"ALTER TABLE {table} RENAME TO elsewhere")
    assert ask(gateway, history=["it's-1"])["without"] == ["pgvector"]
    flags = ("--index", "shop.idx", "--history", "it's-1", "--deadline", "20s")
    result = tailgate("recommend", *flags, env={"PGPASSWORD": PASSWORD}, expect=0)
    assert f'"{table}" does not exist' in result.stdout + result.stderr
    database.ask(f"ALTER TABLE elsewhere RENAME TO {table}")
    assert "without" not in ask(gateway, history=["it's-1"])


def test_an_interrupted_build_leaves_the_last_one_whole(tailgate: Tailgate, database: Postgres) -> None:
    build(tailgate, database.url, vectors_of(4, 30000)[:10])
    before = (tables(database), (tailgate.cwd / "shop.idx").read_bytes())
    build(tailgate, "postgresql://[", vectors_of(4, 30000), expect=2)
    flags = ("--items", "items.csv", "--embeddings", "v.npy", "--out", "shop.idx", "--pgvector", database.url)
    process = tailgate.start("index", *flags)
    wait_for(lambda: database.ask("SELECT pid FROM pg_stat_progress_create_index"), "the graph to be begun")
    assert process.stop(signal.SIGINT).code == 130
    wait_for(lambda: not database.ask(f"SELECT pid {SERVERS}"), "the database to give the build up")
    assert (tables(database), (tailgate.cwd / "shop.idx").read_bytes()) == before


@pytest.mark.parametrize(
    ("password", "message", "code"),
    [
        ("not-the-secret", "password authentication failed", 1),
        ("not@the-secret", "cannot be read", 2),
        ("not/the-secret", "cannot be read", 2),
        ("not%the-secret", "cannot be read", 2),
    ],
)
def test_no_error_shows_a_password(
    tailgate: Tailgate, database: Postgres, password: str, message: str, code: int
) -> None:
    result = build(tailgate, database.url.replace(PASSWORD, password), vectors_of(5, 3), expect=code)
    assert message in result.stderr
    assert "the-secret" not in result.stderr


def test_items_embedded_by_llama_cpp_are_found_by_their_vectors(
    tailgate: Tailgate, database: Postgres, llama_embeddings: ModelServer
) -> None:
    titles = ["red mug", "garden chair", "paper lantern", "wool blanket", "tin of buttons", "glass vase"]
    (tailgate.cwd / "items.csv").write_text("item_id,title\n" + "".join(f"{title},{title}\n" for title in titles))
    flags = ("--items", "items.csv", "--out", "shop.idx", "--embed-url", llama_embeddings.url)
    for store in ((), ("--pgvector", database.url)):
        tailgate("index", *flags, *store, expect=0)
        gateway = serve(tailgate)
        for title in titles:
            vector = llama_embeddings.ask("/v1/embeddings", {"model": MODEL, "input": title})["data"][0]["embedding"]
            assert ask(gateway, vector=vector)["ranked_items"][0] == title
        assert "without" not in ask(gateway, query="something for tea")


def test_a_server_can_stop_while_it_is_connecting(tailgate: Tailgate, database: Postgres) -> None:
    build(tailgate, database.url, vectors_of(6, 10))
    for _ in range(10):
        assert serve(tailgate).process.stop().code == 0
