"""Starts llama.cpp's server and Ollama on loopback, and asks them things without Tailgate."""

import http.client
import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import REPOSITORY, Process, reserve_port, wait_for

MODEL = "test-model"
CHAT = "/v1/chat/completions"
CONTEXT_TOKENS = 4096
TIME_LIMIT_S = 300  # A trained model on a busy core.


@dataclass(frozen=True)
class ModelServer:
    port: int
    process: Process | None = None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def send(self, path: str, body: object = None) -> tuple[int, str]:
        """The status and text of a POST, or of a GET where there is no body."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIME_LIMIT_S)) as connection:
            if body is None:
                connection.request("GET", path)
            else:
                connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def ask(self, path: str, body: object = None) -> Any:
        status, text = self.send(path, body)
        assert status == 200, f"{path} answered {status}: {text}"
        return json.loads(text)

    def count(self, path: str, body: dict[str, Any]) -> tuple[int, int]:
        """Sends a request unstreamed, and gives its input tokens, cached ones included, and its output tokens."""
        unstreamed = {name: value for name, value in body.items() if name not in ("stream", "stream_options")}
        usage = self.ask(path, unstreamed)["usage"]
        if "prompt_tokens" in usage:
            return usage["prompt_tokens"], usage.get("completion_tokens", 0)
        return usage["input_tokens"] + usage.get("cache_read_input_tokens", 0), usage["output_tokens"]

    def counter(self, name: str) -> int:
        """One of llama.cpp's Prometheus metrics."""
        samples = dict(line.split() for line in self.send("/metrics")[1].splitlines() if not line.startswith("#"))
        return int(float(samples[f"llamacpp:{name}"]))


def program(name: str) -> str:
    return subprocess.check_output([REPOSITORY / "scripts/program.sh", name], text=True).strip()


def wait_until_ready(process: Process, server: ModelServer, path: str) -> None:
    def ready() -> bool:
        assert process.running, f"{process.command} ended\n{process.wait()}"
        with suppress(ConnectionError):
            return server.send(path)[0] == 200
        return False

    wait_for(ready, f"{process.command} to answer", TIME_LIMIT_S)


def environment(home: Path) -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "HOME": str(home)}


@contextmanager
def llama_cpp(model: Path, folder: Path, *flags: object) -> Iterator[ModelServer]:
    server = ModelServer(reserve_port())
    argv = [program("llama-server"), "--model", model, "--alias", MODEL, "--host", "127.0.0.1", "--port", server.port]
    argv += ["--threads", 1, "--offline", "--no-ui", "--metrics", *flags]
    with closing(Process(argv, cwd=folder, env=environment(folder))) as process:
        wait_until_ready(process, server, "/health")
        yield ModelServer(server.port, process)


@contextmanager
def ollama(model: Path, folder: Path) -> Iterator[ModelServer]:
    server = ModelServer(reserve_port())
    env = environment(folder) | {
        "OLLAMA_HOST": f"127.0.0.1:{server.port}",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT_TOKENS),
    }
    (folder / "Modelfile").write_text(f'FROM "{model}"\nPARAMETER num_thread 1\n')
    command = program("ollama")
    with closing(Process([command, "serve"], cwd=folder, env=env)) as process:
        wait_until_ready(process, server, "/api/version")
        with closing(Process([command, "create", MODEL], cwd=folder, env=env)) as create:
            created = create.wait(TIME_LIMIT_S)
        assert created.code == 0, created
        yield server
