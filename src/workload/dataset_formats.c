#include "base/alloc.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "format/json_scan.h"
#include "format/rows.h"
#include "llm/tokens.h"
#include "workload/dataset_body.h"
#include "workload/dataset_store.h"
#include "workload/image.h"

/* The first five hold the prompt. Where a row has several of them, the earliest is sent. */
enum {
    BODY,
    TURNS,
    CONVERSATION,
    MESSAGES,
    PROMPT,
    SYSTEM,
    ROLE,
    IMAGES,
    MEDIA,
    LIMIT,
    DELAY,
    EXTRA,
    MODEL,
    URL,
    METHOD,
    LABEL,
    FIELD_COUNT
};

static const tg_alias aliases[] = {
    {"body", BODY, 0},
    {"params", BODY, 0},
    {"turns", TURNS, 0},
    {"conversations", CONVERSATION, 0},
    {"conversation", CONVERSATION, 0},
    {"messages", MESSAGES, 0},
    {"prompt", PROMPT, 0},
    {"prompts", PROMPT, 0},
    {"text", PROMPT, 0},
    {"texts", PROMPT, 0},
    {"textinput", PROMPT, 0},
    {"system", SYSTEM, 0},
    {"systemprompt", SYSTEM, 0},
    {"role", ROLE, 0},
    {"images", IMAGES, 0},
    {"image", IMAGES, 0},
    {"audio", MEDIA, 0},
    {"audios", MEDIA, 0},
    {"video", MEDIA, 0},
    {"videos", MEDIA, 0},
    {"maxcompletiontokens", LIMIT, 0},
    {"maxtokens", LIMIT, 0},
    {"maxoutputtokens", LIMIT, 0},
    {"outputtokens", LIMIT, 0},
    {"outputlength", LIMIT, 0},
    {"delayms", DELAY, 0},
    {"delay", DELAY, 0},
    {"extra", EXTRA, 0},
    {"model", MODEL, 0},
    {"url", URL, 0},
    {"method", METHOD, 0},
    {"id", LABEL, 0},
    {"customid", LABEL, 0},
    {0},
};

enum { SPEAKER, SAID, MESSAGE_FIELD_COUNT };
static const tg_alias message_aliases[] = {
    {"role", SPEAKER, 0}, {"from", SPEAKER, 0}, {"content", SAID, 0}, {"value", SAID, 0}, {0}};
static const tg_alias roles[] = {
    {"user", TG_ROLE_USER, 0},       {"human", TG_ROLE_USER, 0},
    {"system", TG_ROLE_SYSTEM, 0},   {"assistant", TG_ROLE_ASSISTANT, 0},
    {"gpt", TG_ROLE_ASSISTANT, 0},   {"chatgpt", TG_ROLE_ASSISTANT, 0},
    {"bing", TG_ROLE_ASSISTANT, 0},  {"bard", TG_ROLE_ASSISTANT, 0},
    {"model", TG_ROLE_ASSISTANT, 0}, {0},
};

/* Roles that are real, but that a tg_message does not have. */
static const tg_alias other_roles[] = {
    {"developer", 0, 0}, {"tool", 0, 0},        {"function", 0, 0}, {"functioncall", 0, 0},
    {"toolcall", 0, 0},  {"observation", 0, 0}, {"ipython", 0, 0},  {0}};

enum { UNUSED_NAMES_BYTES = 200 };

typedef struct {
    tg_dataset *dataset;
    tg_rows rows;
    tg_leftovers leftovers;
    tg_own_body body;
    tg_buf text;
    tg_buf unused_names; /* each followed by ", " */
    tg_occurrences empty, empty_questions, opening_replies, cut_conversations, ending_in_replies;
} reader;

static void note_unused(reader *from, const tg_field *field) {
    tg_buf *names = &from->unused_names;
    if (!field->name.len || names->len >= UNUSED_NAMES_BYTES) return;
    size_t held = names->len;
    tg_buf_printf(names, "\"%s\", ", tg_excerpt_of(field->name).text);
    if (memmem(names->ptr, held, names->ptr + held, names->len - held)) names->len = held;
}

static void take_leftover(void *user, const tg_field *field) {
    reader *from = user;
    if (tg_slice_eq(field->json, TG_LIT("null"))) return;
    if (field->json.len && tg_is_request_parameter(field->name))
        tg_own_body_add(&from->body, field);
    else if (!field->alias || field->alias->field != LABEL)
        note_unused(from, field);
}

/* Takes a mask of 1 << field. */
static void note_all_but(reader *from, const tg_field *fields, unsigned used) {
    for (unsigned i = 0; i < FIELD_COUNT; i++)
        if (fields[i].alias && !((used | 1U << LABEL) & 1U << i)) note_unused(from, &fields[i]);
}

static bool is_list(const tg_field *field) { return tg_slice_starts(field->json, TG_LIT("[")); }

static bool open_list(const tg_field *field, tg_json *list, tg_error *err) {
    *list = tg_json_over(field->json);
    if (tg_json_array(list)) return true;
    tg_error_set(err, TG_ERR_USAGE, "write it as a JSON list, as in [{...}, {...}]", "\"%s\" is not a list",
                 tg_excerpt_of(field->text).text);
    return tg_field_blame(field, err);
}

/* The next item of a list, under the list's name. */
static bool next_item(tg_json *list, const tg_field *whole, tg_field *item) {
    if (!tg_json_item(list)) return false;
    *item = tg_field_of_json(whole->alias, whole->name, tg_json_skip(list));
    return true;
}

static bool read_text(reader *from, const tg_field *field, tg_slice *text, tg_error *err) {
    from->text.len = 0;
    if (!tg_field_add_text(field, &from->text, err)) return false;
    *text = tg_buf_slice(&from->text);
    return true;
}

/* Adds nothing for an empty text. */
static bool add_message(reader *from, tg_role role, const tg_field *field, int *count, tg_error *err) {
    tg_slice text;
    if (!read_text(from, field, &text, err)) return false;
    if (!tg_slice_trim(text).len) return true;
    tg_dataset_add_message(from->dataset, role, text);
    ++*count;
    return true;
}

static bool add_system(reader *from, const tg_field *fields, tg_error *err) {
    int count = 0;
    return add_message(from, TG_ROLE_SYSTEM, &fields[SYSTEM], &count, err);
}

static bool read_delay(const reader *from, const tg_field *field, int64_t *delay_ns, tg_error *err) {
    *delay_ns = TG_UNKNOWN;
    if (!tg_field_has_value(field)) return true;
    tg_readings ns;
    tg_read_number(field->text, TG_MS, &ns);
    bool is_clear = !ns.valid[0] || !ns.valid[1] || ns.value[0] == ns.value[1] || from->rows.counts.has_decimal_point;
    *delay_ns = ns.value[!ns.valid[0]];
    if ((ns.valid[0] || ns.valid[1]) && is_clear && *delay_ns >= 0 && *delay_ns <= 86400 * TG_SECOND) return true;
    tg_error_set(err, TG_ERR_USAGE, "write milliseconds as in 1500, up to a day", "\"%s\" is not a clear delay",
                 tg_excerpt_of(field->text).text);
    return tg_field_blame(field, err);
}

static bool add_extra(reader *from, const tg_field *fields, tg_error *err) {
    return !fields[EXTRA].json.len || tg_own_body_add_all(&from->body, &fields[EXTRA], err);
}

/* Ends a turn with the delay and the limit of the fields, or else `default_limit`, and with the body that was gathered.
 */
static bool end_turn_with(reader *from, const tg_field *fields, int64_t default_limit, tg_error *err) {
    if (!add_extra(from, fields, err)) return false;
    tg_turn turn = {.own_body = tg_buf_slice(&from->body.json),
                    .input_tokens = from->body.other_tokens,
                    .limit_is_in_body = from->body.max_tokens > 0};
    if (!tg_rows_count(&from->rows, &fields[LIMIT], &turn.max_tokens, err) ||
        !read_delay(from, &fields[DELAY], &turn.delay_ns, err))
        return false;
    if (turn.max_tokens == 0) {
        tg_error_set(err, TG_ERR_USAGE, "write 1 or more, or leave it empty", "a reply cannot have 0 tokens");
        return tg_field_blame(&fields[LIMIT], err);
    }
    if (turn.max_tokens < 0) turn.max_tokens = default_limit;
    if (turn.limit_is_in_body) turn.max_tokens = from->body.max_tokens;
    tg_dataset_end_turn(from->dataset, turn);
    return true;
}

static bool end_turn(reader *from, const tg_field *fields, tg_error *err) {
    return end_turn_with(from, fields, TG_UNKNOWN, err);
}

static bool end_turn_of_body(reader *from, const tg_field *fields, tg_error *err) {
    tg_dataset_add_message(from->dataset, TG_ROLE_USER, tg_buf_slice(&from->body.text));
    return end_turn(from, fields, err);
}

static bool add_image(reader *from, const tg_field *field, tg_error *err) {
    tg_slice url;
    if (!read_text(from, field, &url, err)) return false;
    url = tg_slice_trim(url);
    if (!url.len) return true;
    if (!tg_is_image_url(url)) {
        tg_error_set(err, TG_ERR_USAGE, "give an https: or a data: URL; local files are not opened",
                     "\"%s\" is not a URL", tg_excerpt_of(url).text);
        return tg_field_blame(field, err);
    }
    tg_dataset_add_image(from->dataset, url);
    return true;
}

/* AIPerf writes one value, a list of values, or a list of {"contents": [values]}. Appends them as tg_field. */
static void flatten(const tg_field *field, tg_buf *values) {
    if (!is_list(field)) {
        if (field->alias) tg_buf_add(values, (tg_slice){(const char *)field, sizeof *field});
        return;
    }
    tg_json list = tg_json_over(field->json);
    tg_field item, value;
    for (tg_json_array(&list); next_item(&list, field, &item);) {
        tg_json contents = tg_json_over(tg_json_find(item.json, TG_LIT("contents")));
        if (!tg_json_array(&contents)) tg_buf_add(values, (tg_slice){(const char *)&item, sizeof item});
        while (next_item(&contents, field, &value)) tg_buf_add(values, (tg_slice){(const char *)&value, sizeof value});
    }
}

static bool add_texts_and_images(reader *from, const tg_field *fields, tg_role role, int *count, tg_error *err) {
    tg_buf values = {0};
    flatten(&fields[PROMPT], &values);
    flatten(&fields[IMAGES], &values);
    bool valid = true;
    for (size_t i = 0; valid && i < values.len / sizeof(tg_field); i++) {
        const tg_field *value = (const tg_field *)(void *)values.ptr + i;
        bool is_image = value->alias->field == IMAGES;
        if (is_image && !*count && tg_field_has_value(value)) {
            tg_dataset_add_message(from->dataset, role, TG_LIT(""));
            ++*count;
        }
        valid = is_image ? add_image(from, value, err) : add_message(from, role, value, count, err);
    }
    tg_buf_deinit(&values);
    return valid;
}

static const unsigned turn_fields = 1U << LIMIT | 1U << DELAY | 1U << MODEL | 1U << EXTRA | 1U << SYSTEM;

static bool read_prompt(reader *from, const tg_field *fields, tg_error *err) {
    if (tg_field_has_value(&fields[MEDIA]) && !tg_slice_eq(fields[MEDIA].json, TG_LIT("[]")))
        return tg_fail(err, TG_ERR_USAGE, "write the request as a \"messages\" line, which is sent as it is",
                       "\"%s\" is not supported", tg_excerpt_of(fields[MEDIA].name).text);
    const tg_alias *role = tg_alias_find(roles, fields[ROLE].text);
    note_all_but(from, fields, turn_fields | 1U << PROMPT | 1U << IMAGES | 1U << MEDIA | (role ? 1U << ROLE : 0));
    int count = 0;
    if (!add_system(from, fields, err) ||
        !add_texts_and_images(from, fields, role ? role->field : TG_ROLE_USER, &count, err))
        return false;
    return !count || end_turn(from, fields, err);
}

static bool read_turn(reader *from, const tg_field *item, tg_error *err) {
    tg_field fields[FIELD_COUNT] = {0};
    if (tg_field_is_text(item)) { /* as in MT-Bench */
        fields[PROMPT] = *item;
        fields[PROMPT].alias = tg_alias_find(aliases, TG_LIT("text"));
    } else if (!tg_fields_from_json(item->json, aliases, fields, &from->leftovers, err)) {
        return false;
    }
    int64_t turns = from->dataset->draft.turns;
    if (!read_prompt(from, fields, err)) return false;
    if (fields[MODEL].alias) note_unused(from, &fields[MODEL]);
    return from->dataset->draft.turns > turns ||
           tg_fail(err, TG_ERR_USAGE, "give every turn a \"text\"", "it has no text");
}

static bool read_turns(reader *from, const tg_field *fields, tg_error *err) {
    note_all_but(from, fields, 1U << TURNS | 1U << SYSTEM | 1U << MODEL);
    tg_json list;
    if (!open_list(&fields[TURNS], &list, err) || !add_system(from, fields, err)) return false;
    tg_own_body *body = &from->body;
    size_t shared_bytes = body->json.len; /* What stands beside the turns goes with each. */
    int64_t shared_tokens = body->other_tokens;
    tg_field item;
    for (int number = 1; next_item(&list, &fields[TURNS], &item); number++) {
        if (!read_turn(from, &item, err)) {
            tg_error_locate(err, "turn %d", number);
            return false;
        }
        body->json.len = shared_bytes;
        if (shared_bytes) body->json.ptr[shared_bytes - 1] = '}';
        body->other_tokens = shared_tokens;
        body->max_tokens = 0;
    }
    return true;
}

static bool read_message(const tg_field *item, tg_field message[MESSAGE_FIELD_COUNT], const tg_leftovers *leftovers,
                         tg_error *err) {
    message[SPEAKER] = message[SAID] = (tg_field){0};
    if (!tg_fields_from_json(item->json, message_aliases, message, leftovers, err)) return tg_field_blame(item, err);
    tg_slice speaker = message[SPEAKER].text;
    if (tg_alias_find(roles, speaker) || tg_alias_find(other_roles, speaker)) return true;
    if (message[SPEAKER].alias)
        tg_error_set(err, TG_ERR_USAGE, "write system, user or assistant", "the role \"%s\" is unknown",
                     tg_excerpt_of(speaker).text);
    else
        tg_error_set(err, TG_ERR_USAGE, "give every message a \"role\" or a \"from\"", "%s does not say who speaks",
                     tg_excerpt_of(item->json).text);
    return tg_field_blame(item, err);
}

typedef struct {
    tg_field turn[FIELD_COUNT]; /* what the row says of every turn */
    int questions;              /* since the last reply */
    bool opens_with_reply;
} conversation;

/* The model's own reply takes the place of the file's, which only ends the turn and gives its length. */
static bool take_reply(reader *from, conversation *talk, const tg_field *said, tg_error *err) {
    tg_slice reply;
    if (!read_text(from, said, &reply, err)) return false;
    int64_t tokens = tg_estimate_tokens(reply);
    if (talk->questions && !end_turn_with(from, talk->turn, tokens ? tokens : TG_UNKNOWN, err)) return false;
    talk->opens_with_reply |= !from->dataset->draft.turns;
    talk->questions = 0;
    return true;
}

static bool take_question(reader *from, conversation *talk, tg_role role, const tg_field *said, tg_error *err) {
    int added = 0;
    if (!add_message(from, role, said, &added, err)) return false;
    if (role != TG_ROLE_USER) return true;
    talk->questions += added;
    if (!added) tg_occurs(&from->empty_questions, from->rows.line);
    return true;
}

static bool read_conversation(reader *from, const tg_field *fields, tg_error *err) {
    note_all_but(from, fields, 1U << CONVERSATION | turn_fields);
    tg_json list;
    if (!open_list(&fields[CONVERSATION], &list, err) || !add_system(from, fields, err) ||
        !add_extra(from, fields, err))
        return false;
    conversation talk = {.turn = {[LIMIT] = fields[LIMIT], [DELAY] = fields[DELAY]}};
    for (tg_field item, message[MESSAGE_FIELD_COUNT]; next_item(&list, &fields[CONVERSATION], &item);) {
        if (!read_message(&item, message, NULL, err)) return false;
        const tg_alias *role = tg_alias_find(roles, message[SPEAKER].text);
        if (!role) {
            tg_occurs(&from->cut_conversations, from->rows.line);
            break;
        }
        bool valid = role->field == TG_ROLE_ASSISTANT ? take_reply(from, &talk, &message[SAID], err)
                                                      : take_question(from, &talk, role->field, &message[SAID], err);
        if (!valid) return false;
    }
    if (talk.opens_with_reply) tg_occurs(&from->opening_replies, from->rows.line);
    return !talk.questions || end_turn(from, talk.turn, err);
}

static void take_as_special(void *is_plain, const tg_field *field) {
    (void)field;
    *(bool *)is_plain = false;
}

/* Whether a tg_message can carry each message as it is written. */
static bool check_messages(reader *from, const tg_field *messages, bool *are_plain, int *count, tg_error *err) {
    tg_json list;
    if (!open_list(messages, &list, err)) return false;
    tg_field item, message[MESSAGE_FIELD_COUNT];
    const tg_alias *role = NULL;
    for (*count = 0; next_item(&list, messages, &item); ++*count) {
        if (!read_message(&item, message, &(tg_leftovers){take_as_special, are_plain}, err)) return false;
        role = tg_alias_find(roles, message[SPEAKER].text);
        *are_plain = *are_plain && role && tg_field_is_text(&message[SAID]);
    }
    if (role && role->field == TG_ROLE_ASSISTANT) tg_occurs(&from->ending_in_replies, from->rows.line);
    return true;
}

static bool add_plain_messages(reader *from, const tg_field *messages, tg_error *err) {
    tg_json list = tg_json_over(messages->json);
    tg_field item, message[MESSAGE_FIELD_COUNT];
    tg_slice text;
    for (tg_json_array(&list); next_item(&list, messages, &item);) {
        if (!read_message(&item, message, NULL, err) || !read_text(from, &message[SAID], &text, err)) return false;
        tg_dataset_add_message(from->dataset, tg_alias_find(roles, message[SPEAKER].text)->field, text);
    }
    return true;
}

static bool read_messages(reader *from, const tg_field *fields, unsigned which, tg_error *err) {
    note_all_but(from, fields, 1U << which | turn_fields);
    bool are_plain = !fields[SYSTEM].alias || tg_field_is_text(&fields[SYSTEM]);
    int count;
    if (!check_messages(from, &fields[which], &are_plain, &count, err)) return false;
    if (!count) return true;
    if (are_plain)
        return add_system(from, fields, err) && add_plain_messages(from, &fields[which], err) &&
               end_turn(from, fields, err);
    if (fields[SYSTEM].alias) tg_own_body_add(&from->body, &fields[SYSTEM]);
    tg_own_body_add(&from->body, &(tg_field){.name = TG_LIT("messages"), .json = fields[which].json});
    return end_turn_of_body(from, fields, err);
}

static bool read_api_path(reader *from, const tg_field *fields, tg_error *err) {
    tg_slice path;
    if (!read_text(from, &fields[URL], &path, err)) return false;
    if (!path.len && strcmp(fields[BODY].alias->name, "params") == 0)
        path = TG_LIT("/v1/messages"); /* Anthropic's batches */
    const char **known = &from->dataset->facts.api_path;
    if (!path.len) return true;
    if (path.ptr[0] != '/')
        return tg_fail(err, TG_ERR_USAGE, "write a path, as in /v1/chat/completions; --url names the server",
                       "the url is not a path");
    if (!*known) *known = tg_slice_dup(path);
    return tg_slice_eq(path, tg_slice_of(*known)) ||
           tg_fail(err, TG_ERR_USAGE, "keep one file for each API", "this line is for %s, but those above are for %s",
                   tg_excerpt_of(path).text, tg_excerpt_of(tg_slice_of(*known)).text);
}

static bool read_batch_line(reader *from, const tg_field *fields, tg_error *err) {
    note_all_but(from, fields,
                 1U << BODY | 1U << URL | 1U << METHOD | 1U << MODEL | 1U << DELAY | 1U << EXTRA | 1U << LIMIT);
    if (fields[METHOD].alias && !tg_slice_eq_nocase(fields[METHOD].text, TG_LIT("POST")))
        return tg_fail(err, TG_ERR_USAGE, "use POST", "the method %s is not supported",
                       tg_excerpt_of(fields[METHOD].text).text);
    if (!read_api_path(from, fields, err) || !tg_own_body_add_all(&from->body, &fields[BODY], err)) return false;
    return !from->body.json.len || end_turn_of_body(from, fields, err);
}

static bool read_row(reader *from, const tg_field *fields, const char **format, tg_error *err) {
    *format = !from->rows.is_json ? "csv" : from->rows.items.is_array ? "json" : "jsonl";
    bool has_prompt = fields[PROMPT].alias || fields[IMAGES].alias || fields[MEDIA].alias;
    /* Beside a prompt, these names are more likely to be something else, such as a count of turns. */
    bool has_other = has_prompt || fields[MESSAGES].alias || fields[CONVERSATION].alias;
    if (fields[BODY].alias && (!has_other || fields[URL].alias) && tg_slice_starts(fields[BODY].json, TG_LIT("{"))) {
        *format = "batch";
        return read_batch_line(from, fields, err);
    }
    if (is_list(&fields[TURNS]) || (fields[TURNS].alias && !has_other)) return read_turns(from, fields, err);
    if (is_list(&fields[CONVERSATION]) || (fields[CONVERSATION].alias && !has_prompt)) {
        *format = "sharegpt";
        return read_conversation(from, fields, err);
    }
    if (is_list(&fields[MESSAGES]) || (fields[MESSAGES].alias && !has_prompt))
        return read_messages(from, fields, MESSAGES, err);
    if (is_list(&fields[PROMPT]) && tg_json_find(tg_slice_after(fields[PROMPT].json, 1), TG_LIT("role")).len)
        return read_messages(from, fields, PROMPT, err);
    if (has_prompt) return read_prompt(from, fields, err);
    return tg_fail(
        err, TG_ERR_USAGE,
        "name the prompt \"prompt\"; a file of arrival times goes to --trace, and sessions need --api recommend",
        "this object has no \"prompt\", \"text\", \"messages\", \"conversations\", \"turns\" or \"body\"");
}

static void end_sample(reader *from, int64_t line) {
    if (!tg_dataset_end_sample(from->dataset, tg_slice_trim(tg_buf_slice(&from->body.model)), line))
        tg_occurs(&from->empty, line);
    tg_own_body_reset(&from->body);
}

static bool take_row(void *user, const tg_field *fields, tg_error *err) {
    reader *from = user;
    const char *format;
    if (!tg_field_add_text(&fields[MODEL], &from->body.model, err) || !read_row(from, fields, &format, err))
        return false;
    if (!from->dataset->facts.format) from->dataset->facts.format = format;
    end_sample(from, from->rows.line);
    return true;
}

static bool read_lines(reader *from, tg_notes *notes, tg_error *err) {
    tg_text_file *file = from->rows.file;
    if (!from->rows.layout.may_be_prose)
        return tg_rows_fail_header(&from->rows, "prompt",
                                   "name a column \"prompt\"; for one prompt on each line, name the file .txt", err);
    if (!tg_text_has_extension(file, ".txt"))
        tg_notes_add(notes, "%s: neither JSON nor a table with a prompt column, so each line is one prompt",
                     tg_text_path(file));
    from->dataset->facts.format = "text";
    tg_line line;
    tg_read status;
    while ((status = tg_text_next_line(file, &line, err)) == TG_READ_OK) {
        tg_dataset_add_message(from->dataset, TG_ROLE_USER, line.text);
        tg_dataset_end_turn(from->dataset, (tg_turn){.max_tokens = TG_UNKNOWN, .delay_ns = TG_UNKNOWN});
        end_sample(from, line.number);
    }
    return status == TG_READ_END;
}

static void add_notes(const reader *from, tg_notes *notes) {
    const char *path = tg_text_path(from->rows.file);
    const tg_buf *names = &from->unused_names;
    tg_text_add_notes(from->rows.file, notes);
    if (names->len)
        tg_notes_add(notes, "%s: not used: %.*s%s", path, (int)names->len - 2, names->ptr,
                     names->len >= UNUSED_NAMES_BYTES ? " and perhaps more" : "");
    tg_notes_add_count(notes, path, "entries with an empty prompt, left out", from->empty);
    tg_notes_add_count(notes, path, "empty questions in conversations, left out", from->empty_questions);
    tg_notes_add_count(notes, path, "conversations that open with a reply, which is left out", from->opening_replies);
    tg_notes_add_count(notes, path, "conversations ended early, where a tool or a developer speaks",
                       from->cut_conversations);
    tg_notes_add_count(notes, path, "requests that end with the assistant's message, sent as written",
                       from->ending_in_replies);
}

bool tg_dataset_load(tg_dataset *dataset, const char *path, tg_notes *notes, tg_error *err) {
    tg_text_file *file = tg_text_open(path, err);
    if (!file) return false;
    bool is_table = tg_text_has_extension(file, ".csv") || tg_text_has_extension(file, ".tsv");
    reader from = {.dataset = dataset, .leftovers = {take_leftover, &from}};
    from.rows = (tg_rows){.file = file,
                          .layout = {aliases, FIELD_COUNT, PROMPT, .may_be_prose = !is_table},
                          .leftovers = &from.leftovers};
    tg_read status = tg_rows_start(&from.rows, err);
    bool valid = status == TG_READ_END ? read_lines(&from, notes, err)
                                       : status == TG_READ_OK && tg_rows_read(&from.rows, take_row, &from, notes, err);
    if (valid) add_notes(&from, notes);
    tg_rows_deinit(&from.rows);
    tg_own_body_deinit(&from.body);
    tg_buf_deinit(&from.text);
    tg_buf_deinit(&from.unused_names);
    tg_text_free(file);
    return valid;
}
