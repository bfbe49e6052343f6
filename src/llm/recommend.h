/* The request fields of /v1/recommend, which its clients and its server share. */
#pragma once

#include "llm/dialect.h"

typedef enum {
    TG_FIELD_HISTORY,
    TG_FIELD_CART,
    TG_FIELD_QUERY,
    TG_FIELD_VECTOR,
    TG_FIELD_USER_ID,
    TG_FIELD_CANDIDATES,
    TG_FIELD_EXCLUDE,
    TG_FIELD_FILTER,
    TG_FIELD_TIER,
    TG_FIELD_FULL_HISTORY,
    TG_FIELD_K,
    TG_FIELD_DEADLINE_MS,
    TG_FIELD_EXPLAIN,
    TG_SESSION_FIELDS
} tg_session_field;

extern const char *const tg_session_field_names[TG_SESSION_FIELDS];

/* TG_SESSION_FIELDS if there is none. */
tg_session_field tg_session_field_named(tg_slice name);
/* Appends a task's request fields as an object, without its others, such as `relevant`. Says how many there are. */
size_t tg_add_session_fields(tg_slice task, tg_buf *out);

/* It is not among tg_dialects, which are the APIs of models. A request's own_body is a task, and the answer is the
 * whole reply. */
extern const tg_dialect tg_recommend_dialect;
