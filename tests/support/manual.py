"""Reads the manual: its fenced blocks, the commands in them, and its links."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from .files import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
ASSIGNMENT = r"""\w+=(?:"[^"]*"|\$\([^)]*\)|\S)*"""


@dataclass(frozen=True)
class Block:
    language: str
    file: str  # the second word of the fence, or ""
    text: str
    place: str


@cache
def _tokens(page: Path) -> list[Token]:
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def _inline(page: Path) -> list[Token]:
    return [child for token in _tokens(page) for child in token.children or []]


def blocks(page: Path) -> Iterator[Block]:
    for token in _tokens(page):
        if token.type == "fence" and token.map:
            language, _, file = token.info.partition(" ")
            yield Block(language, file, token.content, f"{page.name}:{token.map[0] + 1}")


def commands(block: Block) -> Iterator[str]:
    """Each as a script: the block's assignments so far, and a line that starts `tailgate`. A launcher is left out."""
    assignments = ""
    for text in re.sub(r"\\\n\s*", "", block.text).splitlines():
        line = re.sub(r"\s+# .*|\s*&$", "", text).strip().removeprefix("$ ")
        if re.match(r"(?:export )?\w+=", line) and " tailgate " not in line:
            assignments += line + "\n"
        elif found := re.fullmatch(rf"(?:mpirun .*? |srun .*?)?((?:{ASSIGNMENT} )*tailgate [a-z-].*)", line):
            yield assignments + found[1].removesuffix(" &")


def mentioned_commands(page: Path) -> list[str]:
    """Those in running text, which may be incomplete."""
    return [
        each.content for each in _inline(page) if each.type == "code_inline" and each.content.startswith("tailgate ")
    ]


def links(page: Path) -> list[str]:
    targets = (each.attrGet("href") or each.attrGet("src") for each in _inline(page))
    return [str(target) for target in targets if target and "://" not in str(target)]


def anchors(page: Path) -> set[str]:
    """As GitHub makes them."""
    tokens = _tokens(page)
    titles = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}
