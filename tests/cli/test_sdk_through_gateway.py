"""The official SDKs through the gateway, before simulated upstreams. They check each reply against their schemas."""

import base64
import json
import struct
from contextlib import closing
from dataclasses import dataclass

import anthropic
import openai
import pydantic
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from support import Sim, Tailgate, reserve_port
from support.gateway import start_gateway
from support.http_client import fetch

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")  # The SDK, of Completions.

CALLER_KEY = "caller-key-0123456789"
PROVIDER_KEY = "provider-key-0123456789"
OPTIONS = {"api_key": CALLER_KEY, "max_retries": 0, "timeout": 30, "_strict_response_validation": True}
HELLO = [{"role": "user", "content": "hello there"}]
FOUR_WORDS = "This reply is simulated"
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
CHAT_TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("look", "book")]

# Each is two upstreams, NAME and NAME-messages, and each of those is the only target of a route of its name.
SIMULATORS = {
    "good": ("--strict-model", "--prefix-cache", 4096, "--context-tokens", 8192),
    "thinking": ("--reasoning-tokens", 2),
    "limited": ("--rate-limit-rate", "100%", "--retry-after", "1s"),
    "overloaded": ("--error-rate", "100%", "--error-status", 529),
    "failing": ("--stream-error-rate", "100%", "--fail-after", 2),
    "cut": ("--cut-rate", "100%", "--fail-after", 2),
    "stalled": ("--stall-rate", "100%", "--stall", "10m", "--stall-after", 2),
    "silent": ("--stall-rate", "100%", "--stall", "10m", "--stall-after", 0),
}
FALLBACKS = {
    "fallback": ["down", "good-messages"],
    "busy-first": ["overloaded", "good-messages"],
    "messages-first": ["good-messages", "good"],
}
LIMITS = {"stalled": {"stall": "200ms"}, "silent": {"deadline": "200ms"}}


@dataclass(frozen=True)
class Site:
    gpt: openai.OpenAI
    lenient_gpt: openai.OpenAI  # For replies that OpenAI itself sends against the SDK's schemas.
    claude: anthropic.Anthropic
    sims: dict[str, Sim]


def configuration(sims):
    upstreams = {"down": {"url": f"http://127.0.0.1:{reserve_port()}/v1"}}
    for name, sim in sims.items():
        upstreams[name] = {"url": sim.url, "api_key_env": "PROVIDER_KEY"}
        upstreams[f"{name}-messages"] = upstreams[name] | {"api": "messages"}
    routes = {
        route: {"targets": [{"upstream": name, "model": "real"} for name in names]}
        | LIMITS.get(route.removesuffix("-messages"), {})
        for route, names in ({name: [name] for name in upstreams} | FALLBACKS).items()
    }
    return {"listen": "127.0.0.1:0", "keys_env": "KEYS", "upstreams": upstreams, "routes": routes}


@pytest.fixture(scope="module")
def site(binary, tmp_path_factory):
    env = {"KEYS": f"app={CALLER_KEY}", "PROVIDER_KEY": PROVIDER_KEY}
    common = ("--ttft", 0, "--itl", 0, "--output-tokens", 4, "--model", "real")
    with (
        closing(Tailgate(binary, tmp_path_factory.mktemp("gateway"))) as tailgate,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("no_proxy", "127.0.0.1")
        sims = {name: tailgate.sim(*common, *flags) for name, flags in SIMULATORS.items()}
        url = start_gateway(tailgate, configuration(sims), env).url
        with (
            openai.OpenAI(base_url=url, **OPTIONS) as gpt,
            openai.OpenAI(base_url=url, **OPTIONS | {"_strict_response_validation": False}) as lenient_gpt,
            anthropic.Anthropic(base_url=url.removesuffix("/v1"), **OPTIONS) as claude,
        ):
            yield Site(gpt, lenient_gpt, claude, sims)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


def chat(site, model, streamed, messages=HELLO, **members):
    if not streamed:
        return site.gpt.chat.completions.create(model=model, messages=messages, **members)
    state = ChatCompletionStreamState()
    members |= {"stream": True, "stream_options": {"include_usage": True}}
    for chunk in site.gpt.chat.completions.create(model=model, messages=messages, **members):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def respond(site, streamed, **members):
    if not streamed:
        return site.gpt.responses.create(model="good", **members)
    with site.gpt.responses.stream(model="good", **members) as stream:
        return stream.get_final_response()


def message(site, streamed, messages=HELLO, **members):
    members |= {"model": "good-messages", "messages": messages, "max_tokens": 4}
    if not streamed:
        return site.claude.messages.create(**members)
    with site.claude.messages.stream(**members) as stream:
        return stream.get_final_message()


# Each way through the gateway: the SDK whose exceptions it raises, and its plainest call to a simulator.
WAYS = {
    "chat": (openai, lambda site, name, **more: site.gpt.chat.completions.create(model=name, messages=HELLO, **more)),
    "completions": (
        openai,
        lambda site, name, **more: site.lenient_gpt.completions.create(model=name, prompt="hi", **more),
    ),
    "responses": (openai, lambda site, name, **more: site.gpt.responses.create(model=name, input="hi", **more)),
    "messages": (
        anthropic,
        lambda site, name, **more: site.claude.messages.create(
            model=f"{name}-messages", messages=HELLO, max_tokens=4, **more
        ),
    ),
    "translated": (
        openai,
        lambda site, name, **more: site.gpt.chat.completions.create(model=f"{name}-messages", messages=HELLO, **more),
    ),
}
every_way = pytest.mark.parametrize(("sdk", "call"), WAYS.values(), ids=WAYS)
direct_and_translated = pytest.mark.parametrize("route", ["good", "fallback"])


def with_clients(site, **options):
    return Site(*(client.with_options(**options) for client in (site.gpt, site.lenient_gpt, site.claude)), site.sims)


@direct_and_translated
def test_chat_answers_with_the_targets_model_and_its_counts(site, route, streamed):
    reply = chat(site, route, streamed, max_completion_tokens=4)
    assert (reply.model, reply.choices[0].message.content) == ("real", FOUR_WORDS)
    assert reply.choices[0].finish_reason == "length"
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens, reply.usage.total_tokens) == (5, 4, 9)


@direct_and_translated
def test_a_chat_stream_has_no_usage_unless_asked(site, route):
    chunks = list(site.gpt.chat.completions.create(model=route, messages=HELLO, max_tokens=4, stream=True))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == FOUR_WORDS
    assert [chunk.usage for chunk in chunks] == [None] * len(chunks)


@direct_and_translated
def test_chat_calls_a_tool_and_answers_once_it_has_the_result(site, route, streamed):
    chosen = {"type": "function", "function": {"name": "book"}}
    choice = chat(site, route, streamed, tools=CHAT_TOOLS, tool_choice=chosen, max_tokens=4).choices[0]
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "book")
    assert json.loads(call.function.arguments) == {"text": FOUR_WORDS}
    history = [*HELLO, choice.message, {"role": "tool", "tool_call_id": call.id, "content": "booked"}]
    answer = chat(site, route, streamed, history, tools=CHAT_TOOLS, max_tokens=4).choices[0].message
    assert (answer.content, answer.tool_calls) == (FOUR_WORDS, None)


@direct_and_translated
def test_the_sdk_parses_a_reply_to_its_own_schema(site, route):
    class Leg(pydantic.BaseModel):
        stops: int

    class Trip(pydantic.BaseModel):
        text: str
        leg: Leg

    reply = site.gpt.chat.completions.parse(model=route, messages=HELLO, response_format=Trip, max_tokens=4)
    assert reply.choices[0].message.parsed.text == FOUR_WORDS


def test_translated_reasoning_stays_apart_from_the_answer(site, streamed):
    answer = chat(site, "thinking-messages", streamed, max_tokens=6).choices[0].message
    assert (answer.reasoning_content, answer.content) == ("This reply", FOUR_WORDS)


def test_a_translated_cache_mark_is_written_and_then_read(site, streamed):
    marked = {"type": "text", "text": f"{streamed} " * 64, "cache_control": {"type": "ephemeral"}}
    messages = [{"role": "system", "content": [marked]}, *HELLO]
    first, second = (chat(site, "fallback", streamed, messages, max_tokens=1).usage for _ in range(2))
    assert first.prompt_tokens == second.prompt_tokens == 72
    assert (first.prompt_tokens_details.cache_write_tokens, first.prompt_tokens_details.cached_tokens) == (64, 0)
    assert (second.prompt_tokens_details.cache_write_tokens, second.prompt_tokens_details.cached_tokens) == (0, 64)


def test_a_request_with_no_equal_skips_the_messages_target(site):
    def upstream(**members):
        reply = site.gpt.chat.completions.with_raw_response.create(
            model="messages-first", messages=HELLO, max_tokens=1, **members
        )
        return reply.headers["x-tailgate-upstream"], reply.headers["x-tailgate-attempts"]

    assert upstream(temperature=1) == ("good-messages", "1")
    assert upstream(temperature=1.5) == ("good", "1")


def test_a_request_that_no_target_can_take_is_told_why(site):
    with pytest.raises(openai.BadRequestError, match="logprobs"):
        chat(site, "good-messages", False, logprobs=True)


def test_a_fallback_that_cannot_take_the_request_does_not_hide_a_failure_worth_retrying(site, streamed):
    with pytest.raises(openai.InternalServerError):
        chat(site, "busy-first", streamed, max_tokens=9000)


def test_completions(site, streamed):
    reply = site.lenient_gpt.completions.create(model="good", prompt="hi", max_tokens=4, stream=streamed)
    assert "".join(part.choices[0].text for part in (reply if streamed else [reply])) == FOUR_WORDS


def test_responses_call_a_tool_and_answer_once_they_have_the_result(site, streamed):
    tools = [{"type": "function", "name": "look", "parameters": SCHEMA, "strict": False}]
    [call] = respond(site, streamed, input=HELLO, tools=tools).output
    assert (call.name, json.loads(call.arguments)) == ("look", {"text": FOUR_WORDS})
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "seen"}
    assert respond(site, streamed, input=[*HELLO, call, result], tools=tools).output_text == FOUR_WORDS


def test_messages_call_a_tool_and_answer_once_they_have_the_result(site, streamed):
    tools = [{"name": "look", "input_schema": SCHEMA}]
    [call] = message(site, streamed, tools=tools).content
    assert (call.name, call.input) == ("look", {"text": FOUR_WORDS})
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "seen"}
    history = [*HELLO, {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    reply = message(site, streamed, history, tools=tools)
    assert (reply.content[0].text, reply.usage.output_tokens) == (FOUR_WORDS, 4)


def test_embeddings_in_base64_equal_the_upstreams_own_floats(site):
    request = {"input": ["red fox", "blue whale"], "dimensions": 8}
    direct = fetch(site.sims["good"].port, "/v1/embeddings", request | {"model": "real"}).json["data"]
    raw = site.lenient_gpt.embeddings.with_raw_response.create(model="good", **request).http_response.json()["data"]
    decoded = site.lenient_gpt.embeddings.create(model="good", **request).data
    for own, packed, item in zip(direct, raw, decoded, strict=True):
        assert list(struct.unpack("<8f", base64.b64decode(packed["embedding"]))) == item.embedding
        assert item.embedding == pytest.approx(own["embedding"], abs=1e-5)


def test_both_sdks_list_the_routes_as_models(site):
    routes = sorted(configuration(site.sims)["routes"])
    assert sorted(model.id for model in site.gpt.models.list()) == routes
    assert sorted(model.id for model in site.claude.models.list()) == routes


@every_way
def test_refusals_raise_their_own_exceptions(site, sdk, call, streamed):
    with pytest.raises(sdk.AuthenticationError):
        call(with_clients(site, api_key="wrong"), "good", stream=streamed)
    with pytest.raises(sdk.NotFoundError, match="absent"):
        call(site, "absent", stream=streamed)
    limit = "max_output_tokens" if call is WAYS["responses"][1] else "max_tokens"
    with pytest.raises(sdk.BadRequestError, match=r"context|too long"):
        call(site, "good", stream=streamed, extra_body={limit: 9000})
    with pytest.raises(sdk.RateLimitError) as limited:
        call(site, "limited", stream=streamed)
    assert limited.value.response.headers["retry-after"] == "1"


@every_way
def test_a_server_that_fails_raises_a_status_error_in_the_callers_shape(site, sdk, call, streamed):
    with pytest.raises(sdk.APIStatusError) as failure:
        call(site, "overloaded", stream=streamed)
    body = failure.value.response.json()
    assert failure.value.status_code == (503 if call is WAYS["translated"][1] else 529)
    assert body["error"]["message"]
    assert body.get("type") == ("error" if sdk is anthropic else None)


@every_way
@pytest.mark.parametrize("fault", ["cut", "stalled", "failing"])
def test_a_stream_that_breaks_after_output_raises(site, sdk, call, fault):
    seen = []
    stream = call(site, fault, stream=True)
    with pytest.raises(sdk.APIError) as failure:
        seen.extend(event.model_dump_json() for event in stream)
    assert not isinstance(failure.value, sdk.APIConnectionError | sdk.APIResponseValidationError)
    assert " reply" in seen[-1]


@every_way
def test_a_missed_deadline_is_a_504_that_the_sdk_does_not_retry(site, sdk, call, streamed):
    with pytest.raises(sdk.InternalServerError) as failure:
        call(with_clients(site, max_retries=2), "silent", stream=streamed)
    assert failure.value.status_code == 504
    assert failure.value.request.headers["x-stainless-retry-count"] == "0"
