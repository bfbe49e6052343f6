/* Runs the target that TAILGATE_FUZZ_TARGET names. */
#include "fuzz.h"

#include <ctype.h>
#include <fcntl.h>
#include <ftw.h>
#include <jansson.h>

#include "base/limits.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/texts.h"
#include "base/write.h"
#include "format/json_scan.h"

#define TARGET(name)                                                                                                   \
    { #name, fuzz_##name }

static const struct {
    const char *name;
    fuzz_target *run;
} targets[] = {
    TARGET(sse),         TARGET(json),      TARGET(items),      TARGET(schema),     TARGET(text),    TARGET(csv),
    TARGET(values),      TARGET(url),       TARGET(prometheus), TARGET(http),       TARGET(reply),   TARGET(request),
    TARGET(translation), TARGET(dataset),   TARGET(trace),      TARGET(spans),      TARGET(run),     TARGET(pool),
    TARGET(compare),     TARGET(catalogue), TARGET(npy),        TARGET(index),      TARGET(vectors), TARGET(session),
    TARGET(ranking),     TARGET(flags),     TARGET(serve),      TARGET(experiment), TARGET(journal), TARGET(score),
    TARGET(labels),      TARGET(models),    TARGET(embeddings), TARGET(cache),
};

static fuzz_target *chosen;
static tg_path folder;
static tg_slice whole_input;
static tg_texts copies;

const tg_style fuzz_style = {
    .has_utf8 = true, .bold = "", .dim = "", .good = "", .doubtful = "", .bad = "", .plain = ""};

void fuzz_fail(const char *file, int line, const char *property, tg_slice evidence) {
    fprintf(stderr, "%.*s\n%s:%d: this does not hold: %s\n", TG_SLICE_ARG(evidence), file, line, property);
    abort();
}

void fuzz_forbidden_call(void) { fuzz_fail(__FILE__, __LINE__, "no socket, look-up or command", TG_LIT("")); }

uint64_t fuzz_entropy(void) {
    static tg_random random;
    return tg_random_next(&random);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void) { nftw(folder.text, remove_entry, 4, FTW_DEPTH | FTW_PHYS); }

int LLVMFuzzerInitialize(int *argc, char ***argv) { /* NOLINT(readability-non-const-parameter) */
    for (int i = 1; i < *argc; i++)
        if (tg_slice_starts(tg_slice_of((*argv)[i]), TG_LIT("-dict="))) fuzz_learn_words(strchr((*argv)[i], '=') + 1);
    const char *name = getenv("TAILGATE_FUZZ_TARGET"), *temporary = getenv("TMPDIR");
    for (size_t i = 0; name && i < TG_COUNT(targets); i++)
        if (strcmp(name, targets[i].name) == 0) chosen = targets[i].run;
    if (!chosen) {
        fputs("error: set TAILGATE_FUZZ_TARGET to the name of a folder in tests/fuzz/seeds\n", stderr);
        exit(2);
    }
    folder = tg_path_in(temporary ? temporary : "/tmp", "tailgate-fuzz-XXXXXX");
    CHECK(mkdtemp(folder.text) && atexit(remove_folder) == 0);
    /* A configuration names variables, and must find the same ones on every machine. */
    CHECK(clearenv() == 0 && setenv("TMPDIR", folder.text, 1) == 0 && setenv("HOME", folder.text, 1) == 0);
    CHECK(setenv("KEY", "made-up-upstream-key", 1) == 0 && setenv("KEYS", "a=made-up-caller-key", 1) == 0);
    json_object_seed(1);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    whole_input = (tg_slice){(const char *)data, size};
    chosen(whole_input);

    tg_texts_free_all(&copies);
    copies = (tg_texts){0};
    return 0;
}

tg_slice fuzz_alone(tg_slice bytes) {
    char *copy = tg_alloc(bytes.len, 1);
    if (bytes.len) memcpy(copy, bytes.ptr, bytes.len);
    tg_texts_add(&copies, copy);
    return (tg_slice){copy, bytes.len};
}

const char *fuzz_string(tg_slice bytes) {
    char *copy = tg_slice_dup(bytes);
    tg_texts_add(&copies, copy);
    return copy;
}

tg_slice fuzz_take_part(tg_slice *input) {
    tg_slice part;
    tg_slice_cut(input, '\f', &part);
    return fuzz_alone(part);
}

size_t fuzz_take_choice(tg_slice *input, size_t count) {
    if (!input->len) return 0;
    size_t choice = (unsigned char)(input->ptr[0] - '0') % count;
    *input = tg_slice_after(*input, 1);
    return choice;
}

const char *fuzz_folder(void) { return folder.text; }

tg_path fuzz_file(const char *name, tg_slice content) {
    tg_path path = tg_path_in(folder.text, name);
    unlink(path.text);
    int fd = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    CHECK(fd >= 0 && tg_write_all(fd, content) && close(fd) == 0);
    return path;
}

bool fuzz_is_utf8(tg_slice text) {
    json_t *string = json_stringn(text.len ? text.ptr : "", text.len);
    bool is_utf8 = string != NULL;
    json_decref(string);
    return is_utf8;
}

bool fuzz_explained(bool succeeded, const tg_error *err) {
    CHECK(succeeded || (err->kind != TG_ERR_NONE && err->message[0]));
    return succeeded;
}

void fuzz_check_json(tg_buf *out) {
    enum { OWN_LEVELS = 16 }; /* around a value of the input */
    tg_slice text = tg_buf_slice(out);
    tg_limits.nesting += OWN_LEVELS;
    CHECK_ON(text, tg_json_valid(text));
    CHECK_ON(text, fuzz_is_utf8(text) || !fuzz_is_utf8(whole_input));
    tg_limits.nesting -= OWN_LEVELS;
    tg_buf_deinit(out);
}

/* What is not known is left out or shown as a dash, and never as what printf makes of it. */
static void check_no_nan(tg_buf *out) {
    if (tg_slice_has_nocase(whole_input, TG_LIT("nan"))) return;
    const char *text = tg_buf_str(out);
    for (const char *at = text; (at = strstr(at, "nan")); at++) {
        bool is_in_a_word = (at > text && isalpha((unsigned char)at[-1])) || isalpha((unsigned char)at[3]);
        CHECK_ON(tg_slice_first(tg_slice_of(at - tg_min(at - text, 100)), 200), is_in_a_word);
    }
}

void fuzz_check_terminal(tg_buf *out) {
    check_no_nan(out);
    tg_slice text = tg_buf_slice(out);
    CHECK_ON(text, !memchr(text.ptr, '\x1b', text.len) && !memchr(text.ptr, '\0', text.len));
    CHECK_ON(text, fuzz_is_utf8(text));
    tg_buf_deinit(out);
}

/* The mutator puts this tag into texts. */
void fuzz_check_markup(tg_buf *out) {
    check_no_nan(out);
    const char *tag = memmem(tg_buf_str(out), out->len, "<planted", strlen("<planted"));
    CHECK_ON(tg_slice_first(tg_slice_of(tag), 200), !tag);
    tg_buf_deinit(out);
}

void fuzz_check_same(tg_buf *one, tg_buf *other) {
    bool is_same = tg_slice_eq(tg_buf_slice(one), tg_buf_slice(other));
    if (!is_same) fprintf(stderr, "%.*s\n", TG_SLICE_ARG(tg_buf_slice(one)));
    CHECK_ON(tg_buf_slice(other), is_same);
    tg_buf_deinit(one);
    tg_buf_deinit(other);
}
