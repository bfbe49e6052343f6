/* Reranking in the shape that Cohere, Jina, vLLM and llama.cpp share. A score is the cosine of two embeddings. */
#include <math.h>
#include <stdlib.h>

#include "sim/api.h"
#include "sim/openai.h"
#include "sim/vectors.h"

typedef struct {
    int64_t index;
    double score;
} result;

static bool read_request(tg_sim_request *request, tg_sim_problem *problem) {
    const tg_sim_fields *fields = &request->fields;
    if (!tg_value_is_string(fields->query)) return tg_sim_reject(problem, "query", "query must be a string");
    tg_sim_prompt_add_content(&request->prompt, fields->query);
    tg_sim_generate_nothing(request);

    tg_json json = tg_json_over(fields->documents);
    int64_t documents = 0;
    bool valid = tg_json_array(&json);
    while (valid && tg_json_item(&json)) {
        tg_slice document = tg_json_skip(&json);
        if (!tg_value_is_string(document)) document = tg_json_at(document, "text");
        valid = tg_value_is_string(document) && ++documents <= TG_SIM_MOST_INPUTS;
        tg_sim_prompt_add_content(&request->prompt, document);
    }
    if (!valid || !documents)
        return tg_sim_reject(problem, "documents",
                             "documents must be an array of 1 to %d strings or objects with a text",
                             TG_SIM_MOST_INPUTS);
    request->top_n = documents;
    return tg_sim_read_count(fields->top_n, "top_n", 1, &request->top_n, problem);
}

static int best_first(const void *a, const void *b) {
    const result *left = a, *right = b;
    if (left->score != right->score) return left->score > right->score ? -1 : 1;
    return (int)(left->index - right->index);
}

static int64_t rank(const tg_sim_fields *fields, result results[TG_SIM_MOST_INPUTS]) {
    float query[TG_SIM_MOST_DIMENSIONS], document[TG_SIM_MOST_DIMENSIONS];
    tg_sim_embed(fields->query, query, TG_SIM_MOST_DIMENSIONS);
    tg_json json = tg_json_over(fields->documents);
    int64_t count = 0;
    for (tg_json_array(&json); tg_json_item(&json); count++) {
        tg_sim_embed(tg_json_skip(&json), document, TG_SIM_MOST_DIMENSIONS);
        double cosine = 0;
        for (size_t i = 0; i < TG_SIM_MOST_DIMENSIONS; i++) cosine += (double)query[i] * document[i];
        results[count] = (result){count, fmin(cosine, 1)};
    }
    qsort(results, (size_t)count, sizeof *results, best_first);
    return count;
}

static void put_reply(tg_writer *writer, const tg_sim_reply *reply) {
    result results[TG_SIM_MOST_INPUTS];
    int64_t count = rank(&reply->request->fields, results);
    tg_sim_put_id(writer, "id", "rerank-", reply);
    tg_put_array(writer, "results");
    for (int64_t i = 0; i < count && i < reply->request->top_n; i++) {
        tg_put_object(writer, NULL);
        tg_put_int(writer, "index", results[i].index);
        tg_put_number(writer, "relevance_score", results[i].score);
        tg_put_object_end(writer);
    }
    tg_put_array_end(writer);
    tg_sim_openai_end_without_output(writer, reply);
}

const tg_sim_api tg_sim_rerank = {
    .read = read_request,
    .put_reply = put_reply,
    .put_error = tg_sim_openai_put_error,
    .overloaded_status = 503,
};
