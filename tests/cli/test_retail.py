"""Ranking quality on real purchases, from the index command to the HTTP reply."""

import json
import re
import subprocess
import sys

import pytest

from support import REPOSITORY, shared_data

PUBLISHED_KNN = {"candidates": [0.3976, 0.3350, 0.677], "catalogue": [0.0545, 0.0466, 0.109]}


def test_retrieval_alone_beats_item_knn_on_the_candidates_and_on_the_catalogue(binary):
    if re.search(rb"__[at]san_init", binary.read_bytes()):
        pytest.skip("the release build gives the same ranking in a fraction of the time")
    command = [sys.executable, REPOSITORY / "benchmarks/retail.py", shared_data("data/retail"), "--binary", binary]
    results = json.loads(subprocess.run([*command, "--json"], stdout=subprocess.PIPE, check=True, timeout=300).stdout)
    for scope, published in PUBLISHED_KNN.items():
        assert list(results[scope]["means"]["item-kNN"].values()) == pytest.approx(published, abs=6e-5)
        assert all(gain["low"] > 0 for gain in results[scope]["gain_over_knn"].values()), results[scope]
