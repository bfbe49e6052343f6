/* The keys of a YAML configuration, one row each, and the reader that walks them. */
#pragma once

#include "base/texts.h"
#include "format/yaml.h"

typedef struct {
    const tg_yaml *source;
    tg_texts *owned; /* gets the texts that are made while reading; whoever owns it frees each */
    void *config;    /* the whole that is being read, for readers that need more than their field */
    tg_error *err;
} tg_config_reader;

typedef struct tg_config_key tg_config_key;
/* Reads a node that is not null into the key's field. The error that it leaves has no place yet. */
typedef bool tg_key_reader(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field);

struct tg_config_key {
    const char *name; /* NULL ends a table */
    tg_key_reader *read;
    size_t offset;
    const char *example; /* of a value */
    const char *initial;
    bool is_required;
    bool takes_parts;             /* its reader takes a list or a mapping too, and places its own errors */
    int64_t least, most;          /* of a number; a `most` of 0 is no limit */
    const tg_config_key *members; /* of a section. */
};

/* Readers for int64_t, and for tg_config_key.members. */
tg_key_reader tg_key_count, tg_key_duration, tg_key_size, tg_key_section;
/* For const char *, and for bool. */
tg_key_reader tg_key_text, tg_key_path, tg_key_file, tg_key_flag;
/* For a double that is written as 0.5 or 50%. */
tg_key_reader tg_key_share;

/* Sets every key of the table that has an initial value. */
void tg_keys_set_initial(tg_config_reader *reader, const tg_config_key *keys, void *base);
/* Reads a mapping, which `what` names in errors. A scalar stands for the first key, if only that one is required. */
bool tg_keys_read(tg_config_reader *reader, const tg_config_key *keys, const char *what, const tg_yaml_node *node,
                  void *base);
/* Sets one key from a flag of the same name, unless the text is NULL. */
bool tg_keys_set_flag(tg_config_reader *reader, const tg_config_key *keys, const char *name, const char *text,
                      void *base);

/* Puts the file, the node's line and the key before the error's message, and is false. */
bool tg_keys_blame(const tg_config_reader *reader, const tg_yaml_node *node, const char *key);
/* The value of a mapping's member, or else the node itself. */
const tg_yaml_node *tg_keys_member(const tg_yaml_node *node, const char *name);
/* Hands the buffer's text to the configuration. */
const char *tg_keys_keep(tg_config_reader *reader, tg_buf *text);

/* Whether it can stand in a header, a label and a message as it is. */
bool tg_is_plain_name(tg_slice name);
#define TG_PLAIN_NAME "use up to 64 letters, digits and . _ - :"
