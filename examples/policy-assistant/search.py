#!/usr/bin/env python3
"""The experiment's `retrieve` step: for each line of JSON on stdin, prints the `depth` best passages as `context`."""

import json
import math
import re
import sys
from collections import Counter
from pathlib import Path

POLICIES = Path(__file__).parent / "policies"
STEM_LETTERS = 5  # Enough for "cancel" to find "cancelled".


def read_passages() -> list[str]:
    """A passage is a list item that starts with its label, as in `- [L3] Text`."""
    texts = (path.read_text(encoding="utf-8") for path in sorted(POLICIES.glob("*.md")))
    return [passage for text in texts for passage in re.findall(r"^- (\[\w+\] .+)", text, re.MULTILINE)]


def stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:STEM_LETTERS] for word in re.findall(r"\w{3,}", text.lower())}


class Index:
    """Ranks passages by the words that they share with a question. A rare word counts more."""

    def __init__(self, passages: list[str]) -> None:
        self.stems = {passage: stems(passage) for passage in passages}
        counts = Counter(stem for each in self.stems.values() for stem in each)
        self.weight = {stem: math.log(len(passages) / count) for stem, count in counts.items()}

    def search(self, question: str, depth: int) -> list[str]:
        asked = stems(question)

        def score(passage: str) -> float:
            return math.fsum(self.weight[stem] for stem in asked & self.stems[passage])

        return sorted(self.stems, key=score, reverse=True)[:depth]


def main() -> None:
    index = Index(read_passages())
    for line in sys.stdin:
        given = json.loads(line)
        passages = index.search(given["task"]["question"], given["variables"]["depth"])
        print(json.dumps({"context": "\n".join(passages)}), flush=True)


if __name__ == "__main__":
    main()
