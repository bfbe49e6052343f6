"""HTTP/1.1, TLS, URLs, compression and fresh connections, seen through `tailgate bench`."""

import gzip
import socket
import time
import zlib

import pytest

from support import reserve_port, wait_for
from support.mock_servers import ANSWER, LAST_EVENTS, Http1Server, Request, event, wait_until_read


def second_gets(fault):
    return lambda request: fault(request) if request.number == 1 else request.answer()


def forever(request, piece):
    while True:
        request.send(piece)


def test_one_connection_opened_ahead_serves_every_request(serve, send):
    server = serve(Http1Server())
    run = send(server.url, requests=5)
    assert run.endings == ["ok"] * 5
    assert len({request.connection for request in server.requests}) == 1
    assert run.column("connect_ms") == run.column("http2") == [None] * 5
    assert "accept-encoding" not in server.requests[0].headers


def test_a_connection_opened_for_a_request_is_timed_and_resumes_tls(serve, send, test_certificates):
    server = serve(Http1Server(lambda request: request.answer("Connection: close"), tls=test_certificates.context()))
    run = send(server.url, "--cacert", test_certificates.authority)
    assert run.endings == ["ok"] * 3
    for record in run.records[1:]:
        assert 0 < record["tcp_ms"] + record["tls_ms"] <= record["connect_ms"] + 1e-6 < record["ttft_ms"]
        assert "dns_ms" not in record
    assert server.resumed[-2:] == [True, True]


def test_fresh_connections_repeat_the_lookup_and_the_whole_handshake(serve, send, test_certificates):
    server = serve(Http1Server(tls=test_certificates.context()))
    run = send(server.url, "--cacert", test_certificates.authority, "--fresh-connections", requests=6, concurrency=2)
    assert run.endings == ["ok"] * 6
    assert len({request.connection for request in server.requests}) == 6
    assert not any(server.resumed)
    for record in run.records:
        parts = [record["dns_ms"], record["tcp_ms"], record["tls_ms"]]
        assert min(parts) > 0
        assert sum(parts) <= record["connect_ms"] + 1e-6 < record["ttft_ms"]


def test_a_slow_handshake_is_booked_as_tls(serve, send, test_certificates):
    context = test_certificates.context()
    context.sni_callback = lambda *_: time.sleep(0.05)
    run = send(serve(Http1Server(tls=context)).url, "--insecure", "--fresh-connections", requests=1)
    assert run.records[0]["tls_ms"] >= 50


def test_steps_that_did_not_happen_have_no_time(sim, send):
    run = send(sim("--ttft", "1ms", "--itl", "0").url, "--fresh-connections")
    assert run.endings == ["ok"] * 3
    assert all(run.column("tcp_ms"))
    assert run.column("dns_ms") == run.column("tls_ms") == [None] * 3


@pytest.mark.parametrize(
    ("name", "host", "cause"),
    [
        ("expired", "localhost", "expired"),
        ("self-signed", "localhost", "self-signed"),
        ("misnamed", "localhost", "hostname mismatch"),
        ("valid", "127.0.0.1", "IP address mismatch"),
    ],
)
def test_a_bad_certificate_stops_the_run_unless_insecure(serve, send, test_certificates, name, host, cause):
    server = serve(Http1Server(tls=test_certificates.context(name)))
    url = f"https://{host}:{server.port}"
    stderr = send(url, "--cacert", test_certificates.authority, requests=100_000, expect=1).result.stderr
    assert cause in stderr
    assert "--insecure" in stderr
    assert not server.requests
    assert send(url, "--insecure").endings == ["ok"] * 3


def test_an_unknown_authority_is_refused_even_with_fresh_connections(serve, send, test_certificates):
    server = serve(Http1Server(tls=test_certificates.context()))
    assert "--cacert" in send(server.url, "--fresh-connections", requests=100_000, expect=1).result.stderr
    assert not server.requests


def test_a_cacert_that_is_missing_or_no_certificate_is_bad_usage(serve, send, tmp_path):
    url = serve(Http1Server()).url
    (tmp_path / "notes.txt").write_text("hello")
    assert "cannot read" in send(url, "--cacert", "absent.pem", expect=2).result.stderr
    assert "holds no certificate" in send(url, "--cacert", "notes.txt", expect=2).result.stderr


def test_tls_to_a_plain_server_says_to_write_http(sim, send):
    assert "write http://" in send(sim().url.replace("http:", "https:"), expect=1).result.stderr


def test_nothing_listening_stops_the_run(send):
    port = reserve_port()
    assert f"127.0.0.1:{port}: Connection refused" in send(f"127.0.0.1:{port}", expect=1).result.stderr


def test_ipv6_with_its_address_on_the_certificate(serve, send, test_certificates):
    try:
        server = serve(Http1Server(host="::1", tls=test_certificates.context()))
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    assert send(f"https://[::1]:{server.port}", "--cacert", test_certificates.authority).endings == ["ok"] * 3
    assert server.requests[0].headers["host"] == f"[::1]:{server.port}"


@pytest.mark.parametrize(
    ("form", "target"),
    [
        ("127.0.0.1:{}", "/v1/chat/completions"),
        ("HTTP://LocalHost:{}/v1/", "/v1/chat/completions"),
        ("http://127.0.0.1:{}/a/v1/chat/completions?b=1#c", "/a/v1/chat/completions?b=1"),
    ],
)
def test_url_forms(serve, send, form, target):
    server = serve(Http1Server())
    send(form.format(server.port), requests=1)
    assert [request.line for request in server.requests] == [f"POST {target} HTTP/1.1"]


@pytest.mark.parametrize(
    "form", ["ftp://127.0.0.1:{}", "http://127.0.0.1:{}x", "http://me:hunter2@127.0.0.1:{}", "http://127.0.0.1:{}/a b"]
)
def test_a_bad_url_is_bad_usage_before_any_traffic(serve, send, form):
    server = serve(Http1Server())
    stderr = send(form.format(server.port), expect=2).result.stderr
    assert "--url" in stderr
    assert "hunter2" not in stderr
    assert server.connections == 0


def test_a_reused_connection_that_proves_closed_is_resent_and_counted(serve, send):
    server = serve(Http1Server(second_gets(Request.hang_up)))
    run = send(server.url)
    assert run.endings == ["ok"] * 3
    assert run.column("resent") == [None, True, None]
    assert run.records[1]["connect_ms"] > 0
    assert server.requests[1].body == server.requests[2].body


def test_a_request_is_resent_only_once(serve, send):
    server = serve(Http1Server(lambda request: request.hang_up() if request.number in (1, 2) else request.answer()))
    assert send(server.url).endings == ["ok", "connect", "ok"]
    assert len(server.requests) == 4


def encoded(coding, body):
    return lambda request: request.answer(f"Content-Encoding: {coding}", body=body)


def cut_off(request):
    request.begin()
    request.chunk(event("Hel"))
    request.hang_up()


def endless_line(request):
    request.begin()
    forever(request, b"10000\r\n" + b"x" * 0x10000 + b"\r\n")


def endless_header(request):
    request.send(b"HTTP/1.1 200 OK\r\nX: ")
    forever(request, b"x" * 0x10000)


def endless_events(request):
    request.begin()
    while True:
        request.chunk(event("x" * 10_000))


PACKED = gzip.compress(ANSWER)
FAULTS = {
    "server error": (lambda request: request.answer(status=503), "http", ""),
    "cut off": (cut_off, "truncated", "cut off"),
    "garbage": (lambda request: request.send(b"\x1b[2J\x00\xff garbage\r\n\r\n"), "malformed", "not valid HTTP"),
    "endless line": (endless_line, "too_large", "--max-event"),
    "endless header": (endless_header, "too_large", "--max-headers"),
    "endless events": (endless_events, "too_large", "--max-body"),
    "gzip bomb": (encoded("gzip", gzip.compress(b": ping\n" * 1_000_000)), "too_large", "--max-body"),
    "gzip cut": (encoded("gzip", PACKED[:30]), "truncated", "compressed data stops short"),
    "gzip checksum": (encoded("gzip", PACKED[:-8] + bytes(8)), "malformed", "gzip data is corrupt"),
    "not gzip": (encoded("gzip", ANSWER), "malformed", "gzip data is corrupt"),
    "brotli": (encoded("br", b"\x0b\x02\x80"), "malformed", 'Content-Encoding "br" is not supported'),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_reply_costs_that_request_only_and_is_not_retried(serve, send, fault):
    script, ending, cause = FAULTS[fault]
    server = serve(Http1Server(second_gets(script)))
    run = send(server.url, "--max-body", "5MiB")
    assert run.endings == ["ok", ending, "ok"]
    assert cause in run.records[1].get("error_message", "")
    assert len(server.requests) == 3


def test_a_timeout_closes_the_connection(serve, send):
    closed = []

    def stall(request):
        request.begin()
        request.chunk(event("Hel"))
        closed.append(request.client.recv(1, socket.MSG_PEEK) == b"")

    def script(request):
        if request.number == 0:
            stall(request)
        else:
            wait_for(lambda: closed, "the first connection to close")
            request.answer()

    run = send(serve(Http1Server(script)).url, "--timeout", "1s", requests=2)
    assert run.endings == ["timeout", "ok"]
    assert run.records[0]["e2e_ms"] == 1000
    assert closed == [True]


def test_a_lookup_that_outlives_its_request_is_dropped(serve, send):
    server = serve(Http1Server())
    run = send(f"localhost:{server.port}", "--fresh-connections", "--timeout", "1us", requests=50, expect=1)
    assert set(run.endings) == {"timeout"}
    assert not server.requests


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        ("GZIP", gzip.compress(event("Hello")) + gzip.compress(LAST_EVENTS)),
        ("deflate", zlib.compress(ANSWER)),
        ("deflate", zlib.compress(ANSWER)[2:-4]),
        ("identity", ANSWER),
    ],
    ids=["two gzip members", "deflate", "bare deflate", "identity"],
)
def test_encoded_replies_read_the_same_a_byte_at_a_time(serve, send, coding, body):
    def script(request):
        request.begin(f"Content-Encoding: {coding}")
        request.chunk(*([body] if request.number else [bytes([byte]) for byte in body]), b"")

    server = serve(Http1Server(script))
    run = send(server.url, "--compressed", requests=2)
    assert run.endings == ["ok"] * 2
    assert run.column("chars") == [len("Hello!")] * 2
    assert server.requests[0].headers["accept-encoding"] == "gzip, deflate"


def test_compressed_events_keep_their_own_times(serve, send):
    def script(request):
        packer = zlib.compressobj(wbits=31)
        request.begin("Content-Encoding: gzip")
        request.chunk(packer.compress(event("x" * 100_000)) + packer.flush(zlib.Z_SYNC_FLUSH))
        wait_until_read(request.client)
        time.sleep(0.05)
        request.chunk(packer.compress(LAST_EVENTS) + packer.flush(), b"")

    [record] = send(serve(Http1Server(script)).url, requests=1).records
    assert record["chars"] == 100_001
    assert record["gaps_us"][0] >= 49_000
