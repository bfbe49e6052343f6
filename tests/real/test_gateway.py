"""The gateway before real servers, through the official SDK."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import openai
import pytest

from support import wait_for
from support.gateway import start_gateway

from .servers import CHAT, MODEL, TIME_LIMIT_S

TALK = [
    {"role": "system", "content": "Answer with one long story."},
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Hello to you"},
    {"role": "user", "content": [{"type": "text", "text": "Tell me of the café"}]},
]
CALLERS = 6


@pytest.fixture
def sdk(tailgate, monkeypatch):
    """`sdk(a={"url": ...}, ...)` gives a client whose one route has those upstreams, in that order."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def start(**upstreams):
        targets = [{"upstream": name, "model": MODEL} for name in upstreams]
        url = start_gateway(
            tailgate, {"listen": "127.0.0.1:0", "upstreams": upstreams, "routes": {"app": {"targets": targets}}}
        ).url
        return openai.OpenAI(base_url=url, api_key="none", max_retries=0, timeout=TIME_LIMIT_S)

    return start


@dataclass
class Answer:
    upstream: str = ""
    text: str = ""
    finish_reason: str | None = None
    usage: openai.types.CompletionUsage | None = None


def ask(client, streamed, answer=None, messages=TALK, **members):
    """Fills `answer` as the reply comes, so that it tells how far a failed one got."""
    answer = answer or Answer()
    if streamed:
        members |= {"stream": True, "stream_options": {"include_usage": True}}
    raw = client.chat.completions.with_raw_response.create(model="app", messages=messages, temperature=0, **members)
    answer.upstream = raw.headers["x-tailgate-upstream"]
    for part in raw.parse() if streamed else [raw.parse()]:
        answer.usage = part.usage or answer.usage
        for choice in part.choices:
            answer.text += (choice.delta if streamed else choice.message).content or ""
            answer.finish_reason = choice.finish_reason or answer.finish_reason
    return answer


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


def test_translated_chat_gets_the_answer_of_the_servers_own_chat(sdk, server, streamed):
    request = {"model": MODEL, "messages": TALK, "max_tokens": 8, "temperature": 0}
    server.ask(CHAT, request)  # From here on the prompt is cached, so each reply is computed in the same way.
    own = server.ask(CHAT, request)
    answer = ask(sdk(only={"url": server.url, "api": "messages"}), streamed, max_completion_tokens=8)
    assert answer.text == own["choices"][0]["message"]["content"] != ""
    assert answer.finish_reason == own["choices"][0]["finish_reason"]
    assert answer.usage.model_dump(exclude_none=True) == own["usage"]


def test_llama_cpp_makes_the_same_prompt_of_a_translated_tool_result(sdk, llama):
    call = {"id": "call_1", "type": "function", "function": {"name": "look", "arguments": '{"city":"Oslo"}'}}
    request = {
        "messages": [
            *TALK,
            {"role": "assistant", "content": "I will look.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call_1", "content": "It rains there all day."},
        ],
        "tools": [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}],
        "max_tokens": 2,
    }
    own = llama.ask(CHAT, request)["usage"]["prompt_tokens"]
    usage = ask(sdk(only={"url": llama.url, "api": "messages"}), False, **request).usage
    assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens) == (own, own - 1)


@pytest.fixture(scope="module")
def cramped(start_llama):
    return start_llama("--ctx-size", 256, "--parallel", 1)


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_a_prompt_beyond_one_context_falls_back_to_a_larger(sdk, cramped, llama, api, streamed):
    small = {"url": cramped.url, "api": api}
    long = [{"role": "user", "content": "word " * 300}]
    client = sdk(small=small, large={"url": llama.url})
    answer = ask(client, streamed, messages=long, max_tokens=2)
    assert (answer.upstream, answer.usage.prompt_tokens > 256) == ("large", True)
    assert ask(client, streamed, max_tokens=2).upstream == "small"
    with pytest.raises(openai.BadRequestError, match="exceeds the available context size"):
        ask(sdk(small=small), streamed, messages=long, max_tokens=2)


def test_killing_a_server_under_load_fails_only_streams_that_had_begun(sdk, start_llama, llama):
    doomed = start_llama("--ctx-size", 8192, "--parallel", 2)
    client = sdk(doomed={"url": doomed.url}, spare={"url": llama.url})
    done, stop = [], threading.Event()

    def keep_asking(streamed):
        while not stop.is_set():
            answer, error = Answer(), None
            try:
                ask(client, streamed, answer, max_tokens=48, extra_body={"ignore_eos": True})
            except openai.APIError as raised:
                error = raised
            done.append((streamed, answer, error))

    def served_by(name):
        return sum(answer.upstream == name and not error for _, answer, error in done)

    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(keep_asking, number % 2 == 0) for number in range(CALLERS)]
        try:
            wait_for(lambda: served_by("doomed") >= CALLERS, "the load to run", TIME_LIMIT_S)
            wait_for(lambda: doomed.counter("requests_deferred"), "a request that has no output yet", TIME_LIMIT_S)
            doomed.process.stop(signal.SIGKILL)
            enough = len(done) + 4 * CALLERS
            wait_for(lambda: len(done) >= enough, "the load to go on", TIME_LIMIT_S)
        finally:
            stop.set()
    for caller in callers:
        caller.result()

    assert served_by("spare") >= 3 * CALLERS
    for streamed, answer, error in done:
        if error:
            assert (streamed, answer.upstream, bool(answer.text)) == (True, "doomed", True), error
            assert not isinstance(error, openai.APIConnectionError)
        else:
            assert (answer.finish_reason, answer.usage.completion_tokens) == ("length", 48)


@pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")  # The SDK, of Completions.
@pytest.mark.parametrize("api", ["chat", "completions"])
def test_usage_asked_for_on_the_callers_behalf_is_logged_and_not_shown(gateway, server, monkeypatch, api):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    running = gateway({"url": server.url, "stream_usage": True}, log="log")
    client = openai.OpenAI(base_url=running.url, api_key="none", max_retries=0, timeout=TIME_LIMIT_S)
    create = client.chat.completions.create if api == "chat" else client.completions.create
    request = {"messages": TALK} if api == "chat" else {"prompt": "Hello"}
    request |= {"model": MODEL, "max_tokens": 8, "temperature": 0, "stream": True}
    assert all(chunk.choices for chunk in create(**request))
    usage = list(create(**request, stream_options={"include_usage": True}))[-1].usage
    counts = [(each["token_source"], each["input_tokens"], each["output_tokens"]) for each in running.records()]
    assert counts == [("usage", usage.prompt_tokens, usage.completion_tokens)] * 2
