/* What a diagnosis says. Its texts are our own words and numbers, and may quote a server's or a span's name. */
#pragma once

#include "format/json_write.h"

typedef enum { TG_OBSERVED, TG_SERVER_REPORTED, TG_INFERRED } tg_basis;
extern const char *const tg_basis_names[];

typedef struct {
    const char *key; /* ends in its unit, as in ttft_alone_ms; static */
    double value;
} tg_figure;

enum { TG_MOST_FIGURES = 18, TG_MOST_FINDINGS = 16 };

typedef struct {
    const char *cause; /* static; "unknown" for a missed rule that no cause explains */
    tg_basis basis;
    double share; /* of the missed budget, or else of the slowest requests' time, that it explains; NaN if unknown */
    char statement[560];
    char service[100], stage[100]; /* of the cause "stage"; otherwise empty */
    tg_figure evidence[TG_MOST_FIGURES];
    size_t evidence_count;
    const char *consumer_next, *owner_next; /* the next experiment for each; static */
} tg_finding;

/* A zeroed one is empty. */
typedef struct {
    tg_finding items[TG_MOST_FINDINGS]; /* the most important first */
    size_t count;
} tg_findings;

__attribute__((format(printf, 2, 3))) void tg_finding_state(tg_finding *finding, const char *format, ...);
/* A value that is not finite is left out. */
void tg_finding_add_figure(tg_finding *finding, const char *key, double value);
/* NaN is kept: it is null in JSON, and not shown elsewhere. */
void tg_finding_add_figure_or_null(tg_finding *finding, const char *key, double value);

/* An array. */
void tg_findings_put(tg_writer *writer, const char *key, const tg_findings *findings);
