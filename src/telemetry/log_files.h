/* The files of a log: one writer at a time, whole lines only, segments that rotate and retire. For one thread. */
#pragma once

#include "base/error.h"
#include "base/slice.h"
#include "telemetry/log_settings.h"

typedef struct {
    char *path;
    tg_log_settings settings;
    int folder_fd, fd;   /* the first holds the lock; the second is -1 while no segment is open */
    int64_t number;      /* of the newest segment; 0 is requests.jsonl */
    int64_t size_bytes;  /* likewise */
    int64_t began_at_ns; /* wall time of its first line in this process, or 0 */
    int64_t next_id;     /* above every id that was there at opening */
} tg_log_files;

/* Fails if the folder holds a run of another kind. It need not exist. */
bool tg_log_folder_check(const char *path, tg_error *err);
/* Makes the folder or continues the log in it. Call tg_log_files_close whatever the result. */
bool tg_log_files_open(tg_log_files *files, const tg_log_settings *settings, const char *command, tg_error *err);
void tg_log_files_close(tg_log_files *files);

/* Takes off the front of *lines what it wrote. A failure leaves no half line, so a later call may succeed. */
bool tg_log_files_append(tg_log_files *files, tg_slice *lines, int64_t wall_ns, tg_error *err);
/* Removes the segments that are past the retention. */
void tg_log_files_retire(tg_log_files *files, int64_t wall_ns);
