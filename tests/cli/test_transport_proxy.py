"""Proxies, seen through `tailgate bench`. The server's name is made up, and only the mock proxy knows it."""

import base64

import pytest

from support import reserve_port
from support.mock_http2 import Http2Server
from support.mock_servers import Http1Server, Proxy, Request

PASSWORD = "p@ss:w/rd-7Qz"
CREDENTIALS = f"me:{PASSWORD}"
ESCAPED = "me:p%40ss%3Aw%2Frd-7Qz"


def all_output(run):
    return str(run.result) + "".join(path.read_text() for path in run.folder.glob("*"))


def assert_no_credentials(run):
    for secret in ("rd-7Qz", base64.b64encode(CREDENTIALS.encode()).decode()):
        assert secret not in all_output(run)


@pytest.mark.parametrize(("variable", "http"), [("HTTPS_PROXY", "1.1"), ("all_proxy", "2")])
def test_https_goes_through_a_tunnel_and_is_verified_end_to_end(serve, send, test_certificates, variable, http):
    kind = Http2Server if http == "2" else Http1Server
    server = serve(kind(tls=test_certificates.context(offers=("h2", "http/1.1"))))
    proxy = serve(Proxy(server, CREDENTIALS))
    env = {variable: f"http://{ESCAPED}@127.0.0.1:{proxy.port}/", "HTTP_PROXY": "socks5://unused"}
    run = send(f"https://{Proxy.HOST}", "--cacert", test_certificates.authority, "--http", http, env=env)
    assert run.endings == ["ok"] * 3
    assert {request.line for request in proxy.requests} == {f"CONNECT {Proxy.HOST}:443 HTTP/1.1"}
    assert "proxy-authorization" not in server.requests[0].headers
    assert f"http://127.0.0.1:{proxy.port}" in (run.folder / "run.json").read_text()
    assert_no_credentials(run)


def test_plain_http_is_forwarded_and_an_echoed_password_is_hidden(serve, send):
    def script(request):
        request.answer(body=f"bad {PASSWORD}".encode(), status=502) if request.number == 1 else Request.answer(request)

    proxy = serve(Proxy(serve(Http1Server(script)), CREDENTIALS))
    run = send(f"http://{Proxy.HOST}:8000", env={"http_proxy": f"{CREDENTIALS}@127.0.0.1:{proxy.port}"})
    assert run.endings == ["ok", "http", "ok"]
    assert proxy.requests[-1].line == f"POST http://{Proxy.HOST}:8000/v1/chat/completions HTTP/1.1"
    assert_no_credentials(run)


def test_plain_http2_is_tunnelled_and_the_proxy_is_what_is_looked_up(serve, send):
    proxy = serve(Proxy(serve(Http2Server())))
    run = send(
        f"http://{Proxy.HOST}", "--http", "2", "--fresh-connections", env={"HTTP_PROXY": f"localhost:{proxy.port}"}
    )
    assert run.endings == ["ok"] * 3
    assert all(run.column("dns_ms"))


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_wrong_credentials_stop_the_run(serve, send, tailgate, scheme):
    proxy = serve(Proxy(serve(Http1Server()), "me:other"))
    url, env = f"{scheme}://{Proxy.HOST}", {"ALL_PROXY": f"http://{ESCAPED}@127.0.0.1:{proxy.port}"}
    run = send(url, requests=1_000_000, expect=1, env=env)
    asking_for_the_model = tailgate("bench", "--url", url, expect=1, env=env)
    for stderr in (run.result.stderr, asking_for_the_model.stderr):
        assert "the proxy answered 407" in stderr
        assert "ALL_PROXY" in stderr
    assert_no_credentials(run)


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        (b"HTTP/1.1 403 Forbidden\r\n\r\n", "refused the tunnel with HTTP 403"),
        (b"\x05\xff\n\n", "not valid HTTP"),
        (b"HTTP/1.1 200 OK\r\nX: " + b"x" * 100_000, "not valid HTTP"),
        (b"HTTP/1.1 2", "the proxy closed the connection"),
    ],
    ids=["forbidden", "garbage", "endless", "cut"],
)
def test_a_refused_tunnel_stops_the_run(serve, send, refusal, cause):
    proxy = serve(Proxy(serve(Http1Server()), refusal=refusal))
    stderr = send(f"https://{Proxy.HOST}", expect=1, env={"HTTPS_PROXY": f"127.0.0.1:{proxy.port}"}).result.stderr
    assert cause in stderr
    assert "NO_PROXY" in stderr


def test_a_proxy_that_is_down_is_named(send):
    proxy = f"http://127.0.0.1:{reserve_port()}"
    stderr = send(f"https://{Proxy.HOST}", expect=1, env={"HTTPS_PROXY": proxy}).result.stderr
    assert f"through the proxy {proxy}: Connection refused" in stderr


def test_loopback_is_never_proxied(serve, send):
    server = serve(Http1Server())
    proxy = serve(Proxy(server))
    assert send(server.url, env={"ALL_PROXY": f"127.0.0.1:{proxy.port}"}).endings == ["ok"] * 3
    assert proxy.connections == 0


def test_an_unsupported_proxy_is_bad_usage(send):
    run = send(f"https://{Proxy.HOST}", expect=2, env={"ALL_PROXY": f"socks5://{ESCAPED}@127.0.0.1:{reserve_port()}"})
    assert "ALL_PROXY: only http:// proxies" in run.result.stderr
    assert_no_credentials(run)
