/* Reads a run folder, also one that kill -9 left behind. */
#pragma once

#include "base/path.h"
#include "format/text_file.h"
#include "run/manifest.h"
#include "run/record.h"

#define TG_MANIFEST_FILE "run.json"
#define TG_RECORDS_FILE "requests.jsonl"
#define TG_SERVER_METRICS_FILE "server_metrics.jsonl"
#define TG_SUMMARY_FILE "summary.json"
#define TG_REPORT_FILE "report.html"

/* Into a manifest fresh from tg_manifest_init. */
bool tg_folder_read_manifest(const char *path, tg_manifest *manifest, tg_error *err);

/* Visits the shards' folders in a folder that holds no run itself, in the order of their names, until a visit fails.
 * Gives how many there are, or TG_UNKNOWN after a failure. `visit` may be NULL. */
int64_t tg_folder_visit_shards(const char *path, bool (*visit)(void *user, const char *shard_path, tg_error *err),
                               void *user, tg_error *err);

typedef struct {
    void (*on_record)(void *user, const tg_record *record); /* the record is borrowed */
    void *user;
    int64_t count;
    bool cut_short; /* a file ended in the middle of a record, which is left out */
} tg_record_visit;

/* Visits the records of every segment, in the order they were written. */
bool tg_folder_read_records(const char *path, tg_record_visit *visit, tg_error *err);
/* The same for a file that is open already. */
bool tg_read_records(tg_text_file *file, tg_record_visit *visit, tg_error *err);
