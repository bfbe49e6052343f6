"""The manual's commands run, its YAML is valid and its links resolve. commands.md holds the examples of --help."""

import json
import re
import signal

import pytest
import yaml

from support.manual import PAGES, anchors, blocks, commands, links, mentioned_commands
from support.reader import SAMPLES, Reader

# What the simulator cannot stand in for: a part of the command, and a part of the failure that must follow.
UNSERVED = {"--api custom": "404", "--api recommend": "404", "--pgvector": "connect"}
# A key that tells what a YAML block is, the sample that fills in what it leaves out, and the command that checks it.
KINDS = [
    ({"instances"}, None, None),  # Datadog's
    ({"grid", "score", "accept"}, "grid.yaml", "experiment block.yaml --dry-run"),
    ({"endpoints"}, None, "monitor --config block.yaml --check"),
    ({"url"}, None, "bench --config block.yaml --dry-run"),
    ({"upstreams"}, None, "serve --config block.yaml --check"),
    ({"alerts", "log", "recommend", "limits"}, "gateway.yaml", "serve --config block.yaml --check"),
]
YAML_BLOCKS = [block for page in PAGES for block in blocks(page) if block.language == "yaml"]


def scripts_of(page):
    return [script for block in blocks(page) for script in commands(block)]


def fault_of(script, result):
    expected = [failure for part, failure in UNSERVED.items() if part in script]
    failed_as_expected = result.code == 1 and any(failure in result.stderr for failure in expected)
    return None if result.code in (0, 3, 4, 130, -signal.SIGINT) or failed_as_expected else f"{script}\n{result}"


@pytest.mark.parametrize("page", [page for page in PAGES if scripts_of(page)], ids=lambda page: page.name)
def test_a_page_s_commands_run_in_their_order(tailgate, page):
    reader = Reader(tailgate, {block.file: block.text for block in blocks(page) if block.file})
    faults = [fault for script in scripts_of(page) if (fault := fault_of(script, reader.run(script)))]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "script", ["tailgate bench --url 127.0.0.1:8000 --modle m", "tailgate serve --check", "tailgate trace absent.json"]
)
def test_a_wrong_command_would_be_found(tailgate, script):
    assert "exit code 2" in fault_of(script, Reader(tailgate, {}).run(script))


def test_no_command_in_a_shell_block_is_passed_over():
    for block in (block for page in PAGES for block in blocks(page) if block.language in ("sh", "console")):
        written = re.findall(r"(?<![\w-])tailgate [a-z]+", re.sub(r"\s# .*", "", block.text))
        if block.language == "console":
            written = re.findall(r"(?m)^\$ .*\btailgate [a-z]+", block.text)
        assert len(list(commands(block))) == len(written), block.place


@pytest.mark.parametrize("block", YAML_BLOCKS, ids=lambda block: block.place)
def test_a_yaml_block_is_valid(tailgate, block):
    keys = yaml.safe_load(block.text).keys()
    kinds = [kind for kind in KINDS if kind[0] & keys]
    assert kinds, "say in KINDS how this block is checked"
    _, sample, check = kinds[0]
    if not check:
        return
    filling = yaml.safe_load((SAMPLES / sample).read_text()) if sample else {}
    if sample == "grid.yaml" and "recommend" in keys:
        filling = {}
    text = block.text + "".join(f"{key}: {json.dumps(value)}\n" for key, value in filling.items() if key not in keys)
    result = Reader(tailgate, {"block.yaml": text}).run(f"tailgate {check}")
    assert result.code == 0, result


def test_commands_in_running_text_exist_and_have_their_flags(tailgate):
    helps = {}
    for page in PAGES:
        for text in mentioned_commands(page):
            name = text.split()[1]
            if name not in helps:
                helps[name] = tailgate(*([] if name == "help" else [name]), "--help", expect=0).stdout
            known = {"--help", "--version", "--markdown", *re.findall(r"--[\w-]+", helps[name])}
            assert set(re.findall(r"--[\w-]+", text)) <= known, f"{page.name}: {text}"


def test_links_resolve():
    broken = []
    for page in PAGES:
        for link in links(page):
            name, _, anchor = link.partition("#")
            target = (page.parent / name).resolve() if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken
