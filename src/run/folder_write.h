/* Writes a run folder. Every failed write is an error, and a folder that holds a run is never written over. */
#pragma once

#include "run/manifest.h"
#include "run/record.h"

typedef struct {
    char *path;
    int records_fd;
    tg_buf unwritten;
    int write_errno; /* once set nothing more is written, since it would follow half a line */
    bool made_directory;
} tg_folder;

/* Fails if a run is there. It creates nothing, so it can come before any traffic. */
bool tg_folder_check_free(const char *path, tg_error *err);
/* The same for the folder that a shard's own goes into, which the other shards may have written to already. */
bool tg_folder_check_parent(const char *path, tg_error *err);
/* A new name under runs/, to release with free. */
char *tg_folder_new_path(void);
/* Makes the folder with its parents, run.json and requests.jsonl. Without a path it picks a new one under runs/. */
bool tg_folder_create(tg_folder *folder, const char *path, const tg_manifest *manifest, tg_error *err);
void tg_folder_deinit(tg_folder *folder);

/* Holds the record until the next flush. */
void tg_folder_append(tg_folder *folder, const tg_record *record);
bool tg_folder_flush(tg_folder *folder, tg_error *err);
/* Puts the records safely on disk, and only then lets run.json say how the run ended. */
bool tg_folder_finish(tg_folder *folder, const tg_manifest *manifest, tg_error *err);
/* Removes what tg_folder_create made, for a run that sent nothing. */
void tg_folder_discard(tg_folder *folder);

/* Replaces one file in a folder, so that a reader sees the old content or the new. */
bool tg_folder_put_file(const char *path, const char *name, tg_slice content, tg_error *err);
/* Makes a folder with its parents. True if the last part was made now; otherwise errno says why not. */
bool tg_make_directories(char *path);
