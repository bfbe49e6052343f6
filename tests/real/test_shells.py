"""The man page in mandoc, and the completions in bash, zsh and fish."""

import os
import pty
import re
import select
import subprocess

import pytest

from .programs import needed, output_of

ZSH = "autoload compinit; compinit -uD; zstyle ':completion:*' verbose no; bindkey '^I' list-choices"
# For a shell with line editing: its arguments, and what makes Tab list every match and type none of them.
SETUPS = {
    "bash": (["--norc", "-i"], r"""source ./script; bind '"\t": possible-completions' 'set page-completions off'"""),
    "zsh": (["-f", "-i"], f"{ZSH}; source ./script"),
    "installed zsh": (["-f", "-i"], f"fpath+=$PWD/functions; {ZSH}"),
}


def read_until(terminal, marker):
    screen = b""
    while marker not in screen:
        assert select.select([terminal], [], [], 60)[0], f"no {marker!r} after {screen!r}"
        screen += os.read(terminal, 65536)
    return screen.decode()


def offers_on_terminal(shell, line, options):
    """Types the line and Tab. What is offered stands between the end of that line and the next prompt."""
    arguments, setup = SETUPS[shell]
    terminal, device = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    with subprocess.Popen(
        [needed(shell.split()[-1]), *arguments], start_new_session=True, **streams, **options
    ) as child:
        try:
            os.write(terminal, f"{setup}; PS1='RE''ADY '\n".encode())
            read_until(terminal, b"READY ")
            os.write(terminal, f"{line}\t\x15echo EN''DED\n".encode())
            screen = read_until(terminal, b"ENDED")
        finally:
            child.kill()
            os.close(terminal)
            os.close(device)
    listed = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", " ", screen).partition("\n")[2]
    return listed.partition("READY")[0].split() if "READY" in listed.partition("ENDED")[0] else []


@pytest.fixture(params=[*SETUPS, "fish"])
def offers(request, tailgate):
    shell, folder = request.param, tailgate.cwd
    script = tailgate("help", f"--{shell.split()[-1]}", expect=0).stdout
    (folder / "functions").mkdir()
    (folder / "runs").mkdir()
    for name in ("script", "functions/_tailgate", "rules.json", "grid.yaml"):
        (folder / name).write_text(script)
    path = os.environ["PATH"]
    options = {"cwd": folder, "env": {"PATH": path, "HOME": str(folder / "functions"), "TERM": "dumb", "SHOP_KEY": "k"}}

    def complete(typed):
        line = f"tailgate {typed}"
        if shell == "fish":
            listed = output_of("fish", "-c", "source script; complete -C $argv[1]", line, **options)
            words = [row.split("\t")[0] for row in listed.splitlines()]
        else:
            words = offers_on_terminal(shell, line, options)
        return {word.rstrip("/=").rpartition("=")[2] for word in words}

    return complete


def flags_in(text):
    return set(re.findall(r"(?m)^ +(--[a-z0-9-]+)", text))


def commands_of(tailgate):
    return re.findall(r"(?m)^  (\w+)  ?[ ]*[A-Z]", tailgate("--help", expect=0).stdout)


def test_commands_and_subcommands_are_offered(offers, tailgate):
    assert offers("") == {"help", *commands_of(tailgate)}
    assert offers("help re") == {"report", "recommend"}
    assert offers("experiment ") >= {"show", "stop", "clone", "rescore", "grid.yaml"}
    assert offers("experiment show r") == {"runs", "rules.json"}


@pytest.mark.parametrize("command", ["serve", "report"])
def test_a_command_s_own_flags_are_offered(offers, tailgate, command):
    assert offers(f"{command} --") == {"--help", *flags_in(tailgate(command, "--help").stdout.split("Examples:")[0])}


def test_values_are_offered_by_their_kind(offers):
    assert offers("report --format j") == offers("report --format=j") == {"json", "junit"}
    assert offers("bench --framing ") == {"sse", "ndjson", "json"}
    assert offers("bench --schema r") == offers("report r") == {"runs", "rules.json"}
    assert offers("serve --log r") == {"runs"}
    assert offers("bench --api-key-env SHOP") == {"SHOP_KEY"}
    assert offers("bench --model r") == set()


def test_the_man_page_is_clean_and_has_every_flag_and_example(tailgate):
    page = tailgate("help", "--man", expect=0).stdout
    assert output_of("mandoc", "-Tlint", "-Wwarning", input=page) == ""
    shown = re.sub(".\b", "", output_of("mandoc", "-Tutf8", "-Owidth=500", input=page))
    for command in commands_of(tailgate):
        usage, examples = tailgate(command, "--help").stdout.split("Examples:\n")
        section = re.search(rf"(?ms)^   {command}\n(.*?)^ {{0,3}}\w", shown)[1]
        assert flags_in(section) | {"--config"} >= set(re.findall(r"(?m)^  (--[a-z0-9-]+)", usage))
        assert all(example.strip() in section for example in examples.splitlines())
