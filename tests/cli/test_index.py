"""`tailgate index`: what it reports, what it refuses and what it leaves alone."""

import os
import resource

import numpy as np
import pytest

from support import REPOSITORY
from support.gateway import start_gateway
from support.http_client import fetch

ITEMS = "item_id,title,price\n007,Red mug,6\n7,Blue mug,5\ntea,Green tea,3\n"
HEADER = "user_id,item_id,timestamp\n"
EVENTS = HEADER + "a,7,2024-03-01T10:20\nb,gone,2024-03-01\na,007,2024-03-01T10:00\na,tea,2024-03-01T11:00\n"


@pytest.fixture
def index(tailgate, tmp_path):
    def run(*flags, items=ITEMS, events=EVENTS, out="shop.idx", **options):
        (tmp_path / "items.csv").write_text(items)
        (tmp_path / "events.csv").write_text(events)
        return tailgate("index", "--items", "items.csv", "--events", "events.csv", "--out", out, *flags, **options)

    return run


def test_the_summary_counts_what_went_in_and_what_did_not(index, tmp_path):
    np.save(tmp_path / "vectors.npy", np.eye(3, 4, dtype=np.float32))
    result = index("--json", "--embeddings", "vectors.npy", expect=0)
    counts = {"items": 3, "events": 3, "unknown_item_events": 1, "users": 1, "baskets": 2, "attributes": ["price"]}
    assert {key: result.json[key] for key in counts} == counts
    assert result.json["vectors"]["dimensions"] == 4
    assert result.json["vectors"]["recall"] == 1
    assert result.json["size_bytes"] == (tmp_path / "shop.idx").stat().st_size
    assert 'unknown items, left out: 1 (the first is "gone" on line 3)' in result.stderr
    assert "Wrote shop.idx" in index(expect=0).stdout


@pytest.mark.parametrize("row", ["Total,,14", ",Grand total:,14"])
def test_a_row_of_totals_is_no_item_but_a_product_of_that_name_is(index, row):
    result = index("--json", items=f"{ITEMS}soap,Total,2\n{row}\n", expect=0)
    assert result.json["items"] == 4
    assert "rows of totals, left out: 1 (on line 6)" in result.stderr


def test_guests_count_by_their_baskets(index):
    result = index("--json", events="user_id,item_id,timestamp,basket_id\n,7,1,x\n,tea,1,x\n,7,1,y\n,7,1,\na,7,1,x\n")
    assert (result.json["events"], result.json["users"], result.json["baskets"]) == (5, 1, 3)


def test_csv_and_json_lines_give_the_same_bytes(index, tailgate, tmp_path):
    index(events=HEADER + "1,7,2024-03-01T10:00:00Z\n1,007,2024-03-01T10:00:01Z\n", expect=0)
    (tmp_path / "items.jsonl").write_text(
        '{"item_id":"007","title":"Red mug","price":6}\n{"price":5,"item_id":7,"title":"Blue mug"}\n'
        '{"item_id":"tea","title":"Green tea","price":"3"}\n'
    )
    (tmp_path / "events.jsonl").write_text(
        '{"user_id":1,"item_id":"007","timestamp":1709287201000}\n{"user_id":"1","item_id":7,"timestamp":1709287200}\n'
    )
    tailgate("index", "--items", "items.jsonl", "--events", "events.jsonl", "--out", "other.idx", expect=0)
    assert (tmp_path / "other.idx").read_bytes() == (tmp_path / "shop.idx").read_bytes()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"items": ITEMS + "7,Again,1\n"}, 'items.csv:5: duplicate item_id "7", first on line 3'),
        ({"items": ITEMS + ",Nameless,1\n"}, "items.csv:5: this item has no item_id"),
        ({"items": "code,title\n1,A\n"}, "items.csv:1: found no header with a usable item_id column"),
        ({"items": "item_id,label\n1,A\n"}, "no item has a title"),
        ({"items": "item_id,title\n"}, "holds no items"),
        ({"items": '{"item_id":1.5,"title":"A"}\n'}, "items.csv:1: item_id: 1.5 is not an id"),
        ({"events": HEADER + "a,7,soon\n"}, 'events.csv:2: timestamp: "soon" is not a time'),
        ({"events": HEADER + "a,7,01/02/2024\n"}, "events.csv:2: the dates are ambiguous"),
        ({"events": HEADER + "a,7,13/02/2024\na,7,02/13/2024\n"}, "not in the form of the time on line 2"),
    ],
)
def test_bad_input_is_refused_by_line_and_the_old_index_stays(index, tmp_path, files, message):
    index(expect=0)
    before = (tmp_path / "shop.idx").read_bytes()
    assert message in index(**files, expect=2).stderr
    assert (tmp_path / "shop.idx").read_bytes() == before


WIDE = ",".join(f"a_column_with_a_long_name_{number}" for number in range(5))


@pytest.mark.parametrize(
    ("files", "names", "hint"),
    [
        ({"items": f"{WIDE},title,code\n"}, f"{WIDE},title,code", "identifies the product to item_id"),
        ({"events": "user_id,code\na,7\n"}, "user_id,code", "identifies the product to item_id"),
        ({"items": '{"code":1,"title":"A"}\n'}, "the other columns are: code", "rename the right one to item_id"),
        ({"items": "item_id,label,price\n1,A,2\n"}, "columns are: label, price", "rename the right one to title"),
    ],
)
def test_a_missing_column_is_asked_for_with_the_names_that_are_there(index, files, names, hint):
    said = " ".join(index(**files, expect=2).stderr.split())
    assert names in said
    assert hint in said


def test_ignored_columns_of_the_events_are_named_only_if_a_known_one_is_missing(index):
    said = " ".join(index(events="shopper,item_id,when,basket_id\na,7,1,x\n", expect=0).stderr.split())
    assert "columns that are ignored: shopper, when; if one holds the user_id or timestamp, rename it" in said
    assert "ignored" not in index(events="user_id,item_id,timestamp,basket_id,price\n,7,,,3\n", expect=0).stderr
    assert "ignored" not in index(expect=0).stderr


def test_nothing_but_an_index_is_overwritten(index, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "link").symlink_to("events.csv")
    os.mkfifo(tmp_path / "pipe")
    for out in ["./items.csv", "link", "notes.txt", "pipe", "."]:
        assert "choose another name" in index(out=out, expect=2).stderr
    assert [(tmp_path / name).read_text() for name in ["items.csv", "link", "notes.txt"]] == [ITEMS, EVENTS, "mine"]
    assert "cannot write absent/shop.idx" in index(out="absent/shop.idx", expect=1).stderr


def test_a_full_disk_leaves_the_old_index_and_no_litter(index, tmp_path):
    index(expect=0)
    before, names = (tmp_path / "shop.idx").read_bytes(), set(os.listdir(tmp_path))
    result = index(events=HEADER, expect=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert "free some space" in result.stderr
    assert ((tmp_path / "shop.idx").read_bytes(), set(os.listdir(tmp_path))) == (before, names)


def test_a_rebuild_keeps_a_link_and_the_permissions(index, tmp_path):
    index(expect=0)
    (tmp_path / "shop.idx").chmod(0o640)
    (tmp_path / "current").symlink_to("shop.idx")
    size = index("--json", out="current", events=HEADER, expect=0).json["size_bytes"]
    status = (tmp_path / "shop.idx").stat()
    assert ((tmp_path / "current").is_symlink(), status.st_size, status.st_mode & 0o777) == (True, size, 0o640)


def test_an_index_of_format_1_still_answers(tailgate):
    """Never rewrite the stored file: add another."""
    stored = REPOSITORY / "tests/stored/format-1/index/shop.idx"
    server = start_gateway(tailgate, {"listen": "127.0.0.1:0", "recommend": {"index": str(stored)}})
    for request, first in [
        ({}, "tea"),
        ({"cart": ["tent"]}, "pegs"),
        ({"user_id": "d"}, "pegs"),
        ({"query": "CREME mug"}, "007"),
        ({"query": "茶", "cart": ["tent"]}, "tea"),
        ({"vector": [0, 0, 0, 0, 1]}, "wool"),
        ({"filter": {"kind": "camp", "in_stock": False}}, "pegs"),
        ({"filter": {"price": {"gt": 6, "lt": 100}}}, "wool"),
    ]:
        assert fetch(server.port, "/v1/recommend", {**request, "k": 1}).json["ranked_items"] == [first], request
