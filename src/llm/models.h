/* Asks a server for its models, and words its refusals. What takes an endpoint waits for the server, and so
 * belongs outside a run. */
#pragma once

#include "llm/endpoint.h"

typedef void tg_listed_model_cb(void *user, tg_slice name);
/* The names in a server's list of models, which stands in `data` or is the whole reply. */
void tg_each_listed_model(tg_slice reply, tg_listed_model_cb *on_model, void *user);

/* Without a model, takes the server's only one; with several, fails and lists them. */
bool tg_endpoint_find_model(tg_endpoint *endpoint, tg_error *err);

/* The error for a reply that shows that no request can succeed: the server's own message, and the likely fix. */
void tg_explain_refusal(tg_endpoint *endpoint, int64_t status, const char *message, tg_error *err);
