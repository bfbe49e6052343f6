"""An upstream whose behaviour a test switches, and a webhook that keeps what it is told."""

import json
from collections.abc import Callable
from typing import Any

from .mock_routes import Route, Routes, answering
from .mock_servers import Request
from .upstream_scripts import good
from .waiting import wait_for

# No load on the machine can break this rule: only failures do.
RULE = "error_rate<=5%"
SECRET_PATH = "/services/T0/B0/not-for-any-message"


class Switch:
    def __init__(self, script: Route = good) -> None:
        self.script = script

    def __call__(self, request: Request) -> None:
        self.script(request)


class Webhook(Routes):
    """Answers with `status`, and takes an alert only while that is 200."""

    def __init__(self, status: int = 200) -> None:
        self.status = status
        self.alerts: list[dict[str, Any]] = []
        super().__init__({SECRET_PATH: self._receive})
        self.url = self.origin + SECRET_PATH

    def _receive(self, request: Request) -> None:
        assert request.headers["content-type"] == "application/json"
        status = self.status
        if status == 200:
            self.alerts.append(json.loads(request.body))
        answering(b"ok", status, "text/plain")(request)

    def wait_for(self, count: int, meanwhile: Callable[[], object] = lambda: None) -> list[dict[str, Any]]:
        wait_for(lambda: (meanwhile(), len(self.alerts) >= count)[1], f"{count} alerts")
        return self.alerts
