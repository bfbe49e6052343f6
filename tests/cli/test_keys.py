"""Which server gets which key, and that no key is shown or stored. Other hosts are names that a mock proxy knows."""

import json

import pytest

from support.mock_routes import Routes, answering, listing
from support.mock_servers import Proxy, event

KEYS = {
    "OPENAI_API_KEY": "sk-open-8d1f5c0a7b3e49f2a6c4",
    "ANTHROPIC_API_KEY": "sk-ant-51b7e0c3d9a24f68b1e5",
    "TEAM_KEY": "team-3c9a7e1d5b0f42c8e6a2",
}
SECRET = KEYS["TEAM_KEY"]
REFUSAL = answering({"error": {"message": "who are you?"}}, 401)


def keys_sent(server):
    assert server.requests
    sent = [header for request in server.requests for header in request.headers.items()]
    return {(name, value) for name, value in sent if any(key in value for key in KEYS.values())}


@pytest.mark.parametrize(
    ("path", "flags", "header", "variable"),
    [
        ("/v1", (), "authorization", "OPENAI_API_KEY"),
        ("/v1/messages", (), "x-api-key", "ANTHROPIC_API_KEY"),
        ("/v1", ("--api-key-env", "TEAM_KEY"), "authorization", "TEAM_KEY"),
        ("/openai/deployments/d?api-version=2024-10-21", ("--api-key-env", "TEAM_KEY"), "api-key", "TEAM_KEY"),
    ],
)
def test_loopback_gets_one_key_and_a_401_names_its_variable(serve, send, path, flags, header, variable):
    server = serve(Routes({"*": REFUSAL}))
    stderr = send(server.origin + path, *flags, env=KEYS, expect=1).result.stderr
    assert keys_sent(server) == {(header, ("Bearer " if header == "authorization" else "") + KEYS[variable])}
    assert "who are you?" in stderr
    assert f"check the key in {variable}" in stderr


@pytest.mark.parametrize(("api", "variable"), [("chat", "OPENAI_API_KEY"), ("messages", "ANTHROPIC_API_KEY")])
def test_another_host_gets_a_key_only_when_asked(serve, send, api, variable):
    server = serve(Routes({"*": REFUSAL}))
    env = KEYS | {"http_proxy": f"http://127.0.0.1:{serve(Proxy(server)).port}"}
    flags = (f"http://{Proxy.HOST}", "--api", api)
    stderr = send(*flags, env=env, expect=1).result.stderr
    assert keys_sent(server) == set()
    assert f"{variable} was not sent" in stderr
    assert f"--api-key-env {variable}" in stderr
    send(*flags, "--api-key-env", variable, env=env, expect=1)
    assert [value.removeprefix("Bearer ") for _, value in keys_sent(server)] == [KEYS[variable]]


def test_a_401_without_a_key_says_so(serve, tailgate):
    result = tailgate("bench", "--url", serve(Routes({"*": REFUSAL})).url, expect=1)
    assert "no key was sent" in result.stderr


def echo(request):
    """Quotes the key in each place that reaches a record."""
    if request.number == 0:
        request.answer(
            f"X-Request-Id: {SECRET}", body=b'data: {"model":"%s"}\n\n' % SECRET.encode() + event("a", SECRET)
        )
    elif request.number == 1:
        request.answer(body=f"data: {json.dumps({'error': f'bad key {SECRET}'})}\n\n".encode())
    else:
        answering(f"<p>{'x' * 370} {SECRET}</p>".encode(), 500)(request)


def assert_hidden(run, folder):
    stored = [path.read_text() for path in folder.rglob("*") if path.is_file() and path.suffix != ".template"]
    assert not [text for text in (run.result.stdout, run.result.stderr, *stored) if SECRET[:16] in text]


CUSTOM = ("--api", "custom", "--text-pointer", "/choices/0/delta/content", "--error-pointer", "/error")
TEMPLATE = f'{{"q": {{{{prompt}}}}, "api_key": "{SECRET}"}}'


@pytest.mark.parametrize(
    ("query", "flags"),
    [
        ("", ("--api-key-env", "TEAM_KEY")),
        ("", ("--header", f"Authorization: Bearer {SECRET}")),
        ("", (f"--header=X-Pass: {SECRET}",)),
        (f"?key={SECRET}", ()),
        ("", ("--extra-body", json.dumps({"api_key": SECRET}))),
        ("", (*CUSTOM, "--body-template", TEMPLATE)),
        ("", (*CUSTOM, "--body-template", "@body.template")),
    ],
    ids=["variable", "header", "odd header", "query", "extra body", "template", "template file"],
)
def test_a_key_is_never_shown_or_stored_even_if_the_server_echoes_it(serve, send, tmp_path, query, flags):
    (tmp_path / "body.template").write_text(TEMPLATE)
    server = serve(Routes({"*": echo}))
    run = send(server.url + query, *flags, env=KEYS)
    assert run.endings == ["ok", "stream", "http"]
    request = server.requests[0]
    assert SECRET in f"{request.line} {request.headers} {request.body}"
    assert "[redacted]" in json.dumps(run.records[1])
    assert_hidden(run, tmp_path)
    assert_hidden(send(server.url + query, *flags, "--dry-run", env=KEYS), tmp_path)


def test_a_key_in_a_label_or_in_a_listed_model_is_not_stored(serve, tailgate, tmp_path):
    server = serve(Routes({"/v1/models": listing(SECRET), "*": lambda request: request.answer()}))
    flags = ["--url", server.url, "--api-key-env", "TEAM_KEY", "--label", f"{SECRET}=1", "--requests", 1, "--json"]
    result = tailgate("bench", *flags, "--out", "run", env=KEYS, expect=0)
    assert SECRET not in result.stdout + "".join(path.read_text() for path in (tmp_path / "run").iterdir())


def test_a_key_pasted_in_place_of_its_variable_is_not_repeated(serve, send, tmp_path):
    run = send(serve(Routes({})).url, "--api-key-env", SECRET, expect=2)
    assert "the variable's name" in run.result.stderr
    assert_hidden(run, tmp_path)


@pytest.mark.parametrize("key", ["null", "false", "60000"])
def test_a_placeholder_key_that_looks_like_json_leaves_the_run_readable(sim, tailgate, tmp_path, key):
    flags = ("--url", sim().url, "--requests", "2", "--output-tokens", "2", "--out", tmp_path / "run")
    tailgate("bench", *flags, env={"OPENAI_API_KEY": key})
    config = json.loads((tmp_path / "run" / "run.json").read_text())["config"]
    assert (config["rate"], config["fresh_connections"], config["timeout_ms"]) == (None, False, 60000)
    tailgate("report", tmp_path / "run")
