/* Targets for the recommender: its sources, its index, its requests and a model's rankings. */
#include "fuzz.h"

#include <math.h>
#include <zlib.h>

#include "recommend/answer.h"
#include "recommend/index_build.h"
#include "recommend/npy.h"
#include "recommend/prompt.h"
#include "recommend/session.h"
#include "recommend/vector_parts.h"

enum { MOST_FOUND = 12, SHOP_ITEMS = 5, SHOP_DIMENSIONS = 3 };

static void check_prompt(const tg_prompt_order *order) {
    tg_buf out = {0};
    CHECK(tg_prompt_write(order, &out) <= order->found_count);
    CHECK_ON(tg_buf_slice(&out), fuzz_is_utf8(tg_buf_slice(&out)));
    fuzz_check_json(&out);
}

static void check_answer(const tg_index *index, const tg_retrieved *found, size_t count, const tg_opinion *opinion) {
    tg_ranked ranked[MOST_FOUND];
    tg_blend(found, count, opinion, 0.5, 3, ranked);
    for (size_t i = 0; i < count; i++) {
        CHECK(ranked[i].score >= 1 && ranked[i].score <= (i ? ranked[i - 1].score : 10));
        for (size_t before = 0; before < i; before++) CHECK(ranked[before].found->item != ranked[i].found->item);
    }
    tg_buf out = {0};
    tg_buf_add_char(&out, '{');
    tg_add_ranking_members(index, ranked, count, true, &out);
    tg_buf_add_char(&out, '}');
    CHECK_ON(tg_buf_slice(&out), fuzz_is_utf8(tg_buf_slice(&out)));
    fuzz_check_json(&out);
}

static void recommend(const tg_index *index, const tg_shopper *shopper, tg_ranking_mode mode) {
    tg_retriever *retriever = tg_retriever_new();
    tg_retrieved found[MOST_FOUND];
    size_t count = tg_retrieve(retriever, index, shopper, found, MOST_FOUND);
    for (size_t i = 0; i < count; i++) {
        CHECK(found[i].item < tg_index_item_count(index) && tg_filter_passes(shopper->filter, found[i].item));
        for (size_t j = 0; j < shopper->exclude.count; j++) CHECK(shopper->exclude.items[j] != found[i].item);
    }
    tg_recommend_settings settings = {
        .mode = (int)mode, .candidates = 8, .history = 3, .prompt_tokens = 600, .images = 2};
    if (count > 1)
        check_prompt(&(tg_prompt_order){&settings, index, retriever, shopper, found, count, .k = 3, .explain = true,
                                        .manners = {.model = "m"}});
    check_answer(index, found, count, NULL);
    tg_retriever_free(retriever);
}

static void serve(const tg_index *index, tg_slice body, tg_ranking_mode mode) {
    tg_session_request request = {0};
    tg_error err = {0};
    if (fuzz_explained(tg_session_request_read(&request, index, body, &err), &err)) {
        unsigned char digest[TG_SESSION_DIGEST_BYTES];
        tg_session_request_digest(&request, "caller", digest);
        recommend(index, &request.shopper, mode);
    }
    tg_session_request_deinit(&request);
}

static void use_index(const tg_index *index) {
    static const char *const requests[] = {
        "{}",
        "{\"user_id\":\"a\",\"cart\":[\"tea\"],\"query\":\"red tent\"}",
        "{\"history\":[\"tent\",\"007\"],\"filter\":{\"price\":{\"gte\":4},\"kind\":[\"camp\",\"craft\"]}}",
        "{\"vector\":[1,0,2,0,0],\"filter\":{\"in_stock\":true}}",
    };
    for (size_t i = 0; i < TG_COUNT(requests); i++) serve(index, tg_slice_of(requests[i]), (tg_ranking_mode)(i % 3));
}

/* A file that is open for writing is copied. A mapping would need a thread, whose timing would steer the run. */
static tg_index *open_copy(const char *path, tg_error *err) {
    FILE *writer = fopen(path, "ae");
    tg_index *index = tg_index_open(path, err);
    CHECK(writer && fclose(writer) == 0);
    return index;
}

/* NULL where the files are refused. */
static tg_index *build_index(tg_slice items, tg_slice events, const tg_index_vector_part *vectors) {
    tg_catalogue catalogue = {0};
    tg_events read_events = {0};
    tg_notes notes = {0};
    tg_error err = {0};
    tg_path path = tg_path_in(fuzz_folder(), "built.idx");
    bool is_built =
        tg_catalogue_read(&catalogue, fuzz_file("items", items).text, &notes, &err) &&
        (!events.len || tg_events_read(&read_events, fuzz_file("events", events).text, &catalogue, &notes, &err)) &&
        tg_index_build(&catalogue, &read_events, vectors, path.text, &(tg_index_built){0}, &err);
    tg_notes_deinit(&notes);
    tg_events_deinit(&read_events);
    tg_catalogue_deinit(&catalogue);
    if (!fuzz_explained(is_built, &err)) return NULL;
    tg_index *index = open_copy(path.text, &err);
    CHECK_ON(tg_slice_of(err.message), index);
    return index;
}

/* The items, and the events. */
void fuzz_catalogue(tg_slice input) {
    tg_slice items = fuzz_take_part(&input);
    tg_index *index = build_index(items, input, &(tg_index_vector_part){0});
    if (!index) return;
    for (uint32_t item = 0; item < tg_index_item_count(index); item++)
        CHECK(tg_index_find(index, tg_index_id(index, item)) == item);
    use_index(index);
    tg_index_close(index);
}

/* Gets its size and checksum put right first, so that the checks behind those are reached. */
void fuzz_index(tg_slice input) {
    enum { CHECKSUM_AT = 12, SIZE_AT = 16 };
    tg_slice bytes = fuzz_alone(input);
    if (bytes.len >= SIZE_AT + sizeof(uint64_t)) {
        memcpy((char *)bytes.ptr + SIZE_AT, &(uint64_t){bytes.len}, sizeof(uint64_t));
        uint32_t checksum = (uint32_t)crc32_z(0, (const Bytef *)bytes.ptr + SIZE_AT, bytes.len - SIZE_AT);
        memcpy((char *)bytes.ptr + CHECKSUM_AT, &checksum, sizeof checksum);
    }
    tg_path path = fuzz_file("shop.idx", bytes);

    tg_error err = {0};
    tg_index *index = open_copy(path.text, &err);
    if (fuzz_explained(index, &err)) use_index(index);
    tg_index_close(index);
}

static void search(tg_slice bytes, size_t rows, bool is_intact) {
    void *aligned;
    CHECK(posix_memalign(&aligned, 64, bytes.len) == 0);
    memcpy(aligned, bytes.ptr, bytes.len);
    tg_vectors *vectors = tg_vectors_open((tg_slice){aligned, bytes.len}, rows, &(tg_error){0});
    CHECK(vectors || !is_intact);
    if (vectors && rows) {
        size_t dimensions = tg_vectors_dimensions(vectors);
        float *query = tg_alloc(dimensions, sizeof *query);
        tg_vectors_accumulate(vectors, 0, 1, query);
        tg_scored_item found[MOST_FOUND];
        size_t count = tg_vector_normalize(query, dimensions)
                           ? tg_vectors_search(vectors, query, NULL, NULL, found, MOST_FOUND)
                           : 0;
        for (size_t i = 0; i < count; i++) CHECK(found[i].item < rows && (!is_intact || fabsf(found[i].score) < 1.1F));
        free(query);
    }
    tg_vectors_close(vectors);
    free(aligned);
}

/* A stored vector index. */
void fuzz_vectors(tg_slice input) {
    tg_vector_head head;
    if (input.len < sizeof head) return;
    memcpy(&head, input.ptr, sizeof head);
    search(input, head.rows, false);
}

/* The number of rows, and the file. */
void fuzz_npy(tg_slice input) {
    size_t rows = 1 + fuzz_take_choice(&input, 8);
    tg_matrix matrix = {0};
    tg_error err = {0};
    if (fuzz_explained(tg_npy_read(fuzz_file("vectors.npy", input).text, rows, &matrix, &err), &err)) {
        CHECK(matrix.rows == rows && matrix.dimensions);
        for (size_t i = 0; i < rows * matrix.dimensions; i++) CHECK(isfinite(matrix.values[i]));
        tg_buf built = {0};
        tg_vectors_build(&matrix, &built);
        search(tg_buf_slice(&built), rows, true);
        tg_buf_deinit(&built);
    }
    tg_matrix_deinit(&matrix);
}

static const tg_index *shop(void) {
    static const float values[SHOP_ITEMS * SHOP_DIMENSIONS] = {1, 0, 0, 1, 1, 0, 0, 1, 2, 0, 0, 0, -1, 2, 1};
    static tg_index *index;
    if (index) return index;
    tg_buf vectors = {0};
    tg_vectors_build(&(tg_matrix){values, SHOP_ITEMS, SHOP_DIMENSIONS}, &vectors);
    index = build_index(
        TG_LIT("item_id,title,price,in_stock,kind\ntent,Dome tent,120,yes,camp\npegs,Tent pegs,4.5,no,camp\n"
               "007,Crème mugs,6,yes,kitchen\ntea,绿茶,3,yes,food\n12,Red wool,8,yes,craft\n"),
        TG_LIT("user_id,item_id,timestamp\na,tent,2024-03-01\na,pegs,2024-03-01\nb,tea,2024-03-02\nb,007,2024-03-02\n"),
        &(tg_index_vector_part){{.dimensions = SHOP_DIMENSIONS}, tg_buf_slice(&vectors)});
    tg_buf_deinit(&vectors);
    CHECK(index);
    return index;
}

/* The mode, and the body of a request to /v1/recommend. */
void fuzz_session(tg_slice input) {
    size_t mode = fuzz_take_choice(&input, 3);
    serve(shop(), input, (tg_ranking_mode)mode);
}

/* The mode, and what the model answered. */
void fuzz_ranking(tg_slice input) {
    static void (*const readers[])(tg_opinion *, tg_slice, size_t) = {tg_opinion_from_text, tg_opinion_from_logprobs,
                                                                      tg_opinion_from_rerank};
    static const tg_retrieved found[SHOP_ITEMS] = {{0, 5, TG_BECAUSE_POPULAR, TG_NO_ITEM},
                                                   {1, 4, TG_BECAUSE_TOGETHER, 0},
                                                   {2, 3, TG_BECAUSE_ALIKE, 0},
                                                   {3, 3, TG_BECAUSE_QUERY, TG_NO_ITEM},
                                                   {4, 0, TG_BECAUSE_NOTHING, TG_NO_ITEM}};
    enum { SHOWN = SHOP_ITEMS - 1 };
    size_t mode = fuzz_take_choice(&input, TG_COUNT(readers));
    tg_opinion opinion = {0};
    readers[mode](&opinion, input, SHOWN);
    CHECK(opinion.count <= SHOWN);
    for (const tg_pick *pick = opinion.picks; pick < opinion.picks + opinion.count; pick++) {
        CHECK(pick->place < SHOWN && (pick->score == 0 || (pick->score >= 1 && pick->score <= 10)));
        for (const tg_pick *before = opinion.picks; before < pick; before++) CHECK(before->place != pick->place);
    }
    check_answer(shop(), found, SHOP_ITEMS, &opinion);
}
