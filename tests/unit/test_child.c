#include <signal.h>

#include "base/clock.h"
#include "net/child.h"
#include "support.h"

typedef struct {
    tg_loop loop;
    tg_buf heard;
    int open, firsts;
} talk;

static void on_answer(void *user, const tg_child_answer *answer) {
    talk *self = user;
    tg_buf_add(&self->heard, answer->problem ? tg_slice_of(answer->problem->message) : answer->json);
    tg_buf_add_char(&self->heard, '|');
    self->firsts += answer->was_first;
    if (!--self->open) tg_loop_stop(&self->loop);
}

/* Gives how many copies were started. */
static int converse(tg_child_settings settings, tg_slice question, int count, const char *expected) {
    talk self = {.open = count};
    tg_error err;
    assert_true(tg_loop_init(&self.loop, &err));
    settings.name = "it";
    if (!settings.timeout_ns) settings.timeout_ns = 60 * TG_SECOND;
    tg_child *child = tg_child_new(&self.loop, &settings);
    for (int i = 0; i < count; i++) tg_child_ask(child, question, on_answer, &self);
    tg_loop_run(&self.loop);
    tg_child_free(child);
    tg_loop_deinit(&self.loop);
    assert_contains(tg_buf_str(&self.heard), expected);
    tg_buf_deinit(&self.heard);
    return self.firsts;
}

#define RUN(line) ((tg_child_settings){.command = (line)})

TEST(a_command_stays_alive_between_questions) {
    assert_int_equal(
        converse(RUN("n=0; while read l; do n=$((n+1)); printf '\\n%s\\r\\n' $n; done"), TG_LIT("{}"), 3, "1|2|3|"), 1);
    assert_int_equal(
        converse((tg_child_settings){.command = "cat", .most_copies = 2}, TG_LIT("\"$(exit 1)\""), 5, "\"$(exit 1)\"|"),
        2);
}

TEST(a_question_larger_than_a_pipe_arrives_whole) {
    tg_buf large = {0};
    tg_buf_printf(&large, "\"%1000000s\"", "end");
    converse(RUN("cat"), tg_buf_slice(&large), 2, " end\"|\" ");
    tg_buf_deinit(&large);
}

TEST(each_way_of_failing_is_named_and_the_next_question_gets_a_new_copy) {
    assert_int_equal(converse(RUN("read l; echo oops >&2; exit 3"), TG_LIT("1"), 2,
                              "it ended without an answer, with exit code 3; its stderr ends with: oops|it ended"),
                     2);
    converse(RUN("./no-such-program"), TG_LIT("1"), 1, "exit code 127");
    converse(RUN("echo Loading; cat"), TG_LIT("1"), 1, "not JSON: Loading|");
    converse(RUN("while read l; do printf '1\\n2\\n'; done"), TG_LIT("1"), 1, "more than one line for a task: 2|");
    converse((tg_child_settings){.command = "cat", .folder = "/no/such/folder"}, TG_LIT("1"), 1, "cannot start it");
    converse((tg_child_settings){.command = "read l; echo 1; sleep 100", .timeout_ns = 20 * TG_MS}, TG_LIT("1"), 3,
             "1|it gave no answer within 20.0 ms|1|");
}

int main(void) {
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_command_stays_alive_between_questions),
        cmocka_unit_test(a_question_larger_than_a_pipe_arrives_whole),
        cmocka_unit_test(each_way_of_failing_is_named_and_the_next_question_gets_a_new_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
