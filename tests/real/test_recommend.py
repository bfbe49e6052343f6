"""Each of the recommender's modes before real servers. The model need not be trained: its reply only has to parse."""

import json

import pytest

from support.shop import IDS, build_index

from .servers import MODEL, TIME_LIMIT_S


@pytest.fixture
def recommend(tailgate):
    build_index(tailgate)

    def ask(server, *flags, **section):
        config = {
            "upstreams": {"real": server.url},
            "routes": {"ranker": {"targets": [{"upstream": "real", "model": MODEL}]}},
            "recommend": {"index": "shop.idx", "route": "ranker", "candidates": 4, "attributes": [], **section},
        }
        (tailgate.cwd / "shop.yaml").write_text(json.dumps(config))
        session = ("--cart", 100, "--k", 3, "--deadline", f"{TIME_LIMIT_S}s", *flags)
        answer = tailgate(
            "recommend", "--config", "shop.yaml", *session, "--json", expect=0, timeout_s=TIME_LIMIT_S
        ).json
        assert len(set(answer["ranked_items"]) & set(IDS[1:])) == 3
        assert "model_error" not in answer, answer
        return answer

    return ask


def test_the_schema_holds_any_model_to_the_labels(recommend, server):
    answer = recommend(server, "--explain", request={"max_tokens": 300})
    assert answer["served_by"] == "llm", answer
    assert answer.get("repairs", {}).get("invented", 0) == 0
    assert all(answer["reasons"])


@pytest.mark.parametrize("form", ["json_object", "tool", "text"])
def test_the_other_formats_are_taken(recommend, llama, form):
    answer = recommend(llama, format=form)
    assert answer["prompt"].get("response_format", {"type": form})["type"] == form
    assert answer.get("why", "no_ranking") == "no_ranking"
    assert answer["usage"]["completion_tokens"] > 0


def test_the_fixed_part_of_the_prompt_is_found_in_the_servers_cache(recommend, llama):
    recommend(llama)
    usage = recommend(llama, "--query", "tent")["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] > usage["prompt_tokens"] / 2


def test_logprobs_come_for_one_token(recommend, llama):
    """An untrained model needs the grammar to say a label at all."""
    answer = recommend(llama, mode="logprobs", request={"grammar": "root ::= [A-D]"})
    token = json.loads(answer["model_reply"])["choices"][0]["logprobs"]["content"]
    assert (answer["served_by"], len(token), len(token[0]["top_logprobs"])) == ("llm", 1, 20)


def test_a_reranker_scores_every_candidate(recommend, llama_rerank):
    answer = recommend(llama_rerank, mode="rerank")
    assert (answer["served_by"], "repairs" in answer) == ("llm", False)
    assert len(json.loads(answer["model_reply"])["results"]) == 4
