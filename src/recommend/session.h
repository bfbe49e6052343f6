/* A request to /v1/recommend, read and checked against an index. Does no I/O. */
#pragma once

#include "recommend/retrieve.h"

enum { TG_SESSION_DIGEST_BYTES = 32 };

typedef struct {
    tg_shopper shopper; /* points into the storage */
    tg_buf tier;
    bool full_history, explain;
    int64_t k, deadline_ns; /* 0 unless given */
    struct {
        tg_buf history, cart, exclude, candidates, query, vector, filter_json;
        tg_filter *filter;
    } storage;
} tg_session_request;

/* The error's message names the field, and is fit for the caller. Call _deinit whatever the result. */
bool tg_session_request_read(tg_session_request *request, const tg_index *index, tg_slice body, tg_error *err);
void tg_session_request_deinit(tg_session_request *request);
/* Gives the shopper a copy of a vector that was made for the query. */
void tg_session_request_set_vector(tg_session_request *request, const float *values, size_t dimensions);

/* The same for two requests of one caller that differ only in their deadline or their spelling. */
void tg_session_request_digest(const tg_session_request *request, const char *caller,
                               unsigned char digest[TG_SESSION_DIGEST_BYTES]);
