"""An OTLP/HTTP collector that decodes what it gets with OpenTelemetry's own classes."""

import base64
import gzip
import json
import socket
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import json_format  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from .mock_servers import Listener, Request, read_request

INTERNAL, SERVER, CLIENT = 1, 2, 3


@dataclass(frozen=True)
class Span:
    proto: Any
    attributes: dict[str, Any]
    resource: dict[str, Any]

    @property
    def traceparent(self) -> str:
        return f"00-{self.proto.trace_id.hex()}-{self.proto.span_id.hex()}-01"

    @property
    def failed(self) -> bool:
        return bool(self.proto.status.code == self.proto.status.STATUS_CODE_ERROR)

    @property
    def ms(self) -> float:
        return float(self.proto.end_time_unix_nano - self.proto.start_time_unix_nano) / 1e6

    @property
    def events_ms(self) -> dict[str, float]:
        return {
            event.name: (event.time_unix_nano - self.proto.start_time_unix_nano) / 1e6 for event in self.proto.events
        }


def _value(value: Any) -> Any:
    held = getattr(value, value.WhichOneof("value"))
    return [_value(item) for item in held.values] if value.HasField("array_value") else held


def _by_key(attributes: Any) -> dict[str, Any]:
    found = {attribute.key: _value(attribute.value) for attribute in attributes}
    assert len(found) == len(attributes), "a key is there twice"
    return found


def _as_protobuf_has_it(members: dict[str, Any]) -> dict[str, Any]:
    """OTLP's JSON departs from protobuf's in having ids in hexadecimal, and in allowing fewer spellings."""
    assert all(isinstance(members.get(key, ""), str) for key in ("intValue", "startTimeUnixNano", "timeUnixNano"))
    assert all(isinstance(members.get(key, 0), int) for key in ("kind", "code"))
    ids = {"traceId", "spanId", "parentSpanId"} & members.keys()
    return members | {key: base64.b64encode(bytes.fromhex(members[key])).decode() for key in ids}


def decode(body: bytes, content_type: str) -> list[Span]:
    export = ExportTraceServiceRequest()
    if content_type == "application/json":
        json_format.ParseDict(json.loads(body, object_hook=_as_protobuf_has_it), export)
    else:
        assert content_type == "application/x-protobuf"
        export.ParseFromString(body)
        export.DiscardUnknownFields()
        assert export.ByteSize() == len(body)
    return [
        Span(span, _by_key(span.attributes), _by_key(group.resource.attributes))
        for group in export.resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]


def read_spans(path: Path) -> list[Span]:
    return [span for line in path.read_bytes().splitlines() for span in decode(line, "application/json")]


def spans_in(request: Request) -> list[Span]:
    is_compressed = request.headers.get("content-encoding") == "gzip"
    return decode(gzip.decompress(request.body) if is_compressed else request.body, request.headers["content-type"])


def reply(request: Request, status: int = 200, body: bytes = b"", headers: str = "") -> None:
    request.send(f"HTTP/1.1 {status} X\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body)


class Collector(Listener):
    """`script` answers each request, whatever its path."""

    def __init__(self, script: Callable[[Request], object] = reply, **listener: Any) -> None:
        self._script = script
        self.requests: list[Request] = []
        super().__init__(**listener)
        self.base = self.url.removesuffix("/v1")

    def serve(self, client: socket.socket, number: int) -> None:
        with client.makefile("rb") as reader:
            while request := read_request(reader, client, number):
                with self.lock:
                    request.number = len(self.requests)
                    self.requests.append(request)
                self._script(request)

    def env(self, **variables: object) -> dict[str, str]:
        """The variables that lead here, and further ones without their OTEL_."""
        return {
            f"OTEL_{name}": str(value) for name, value in {"EXPORTER_OTLP_ENDPOINT": self.base, **variables}.items()
        }

    @property
    def spans(self) -> list[Span]:
        return [span for request in list(self.requests) for span in spans_in(request)]
