#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "cli/commands.h"
#include "net/address.h"
#include "net/url.h"
#include "sim/sim.h"

static uint16_t port_of(const tg_sim *sim) {
    tg_url url;
    tg_error err;
    assert_true(tg_url_parse(tg_slice_of(tg_sim_url(sim)), &url, &err));
    return url.port;
}

static int connect_to(const tg_sim *sim) {
    tg_addresses addresses;
    tg_error err;
    assert_true(tg_resolve("127.0.0.1", port_of(sim), &addresses, &err));
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 30}, sizeof(struct timeval));
    assert_int_equal(connect(fd, &addresses.items[0].any, tg_address_size(addresses.items)), 0);
    return fd;
}

TEST(it_serves_from_its_own_thread_and_stops_with_a_stream_open) {
    tg_sim_config config = tg_sim_defaults();
    config.port = 0;
    config.engine.ttft_ns = 3600 * TG_SECOND;
    tg_error err;
    tg_sim *sim = tg_sim_start(&config, &err);
    assert_non_null(sim);
    char text[4096];
    snprintf(text, sizeof text, "http://127.0.0.1:%u/v1", port_of(sim));
    assert_string_equal(tg_sim_url(sim), text);

    int fd = connect_to(sim);
    const char *body = "{\"messages\":[{}],\"stream\":true}";
    dprintf(fd, "POST /v1/chat/completions HTTP/1.1\r\ncontent-length: %zu\r\n\r\n%s", strlen(body), body);
    ssize_t length = read(fd, text, sizeof text - 1);
    assert_true(length > 0);
    text[length] = '\0';
    assert_contains(text, "ttft;dur=3600000\r\n");
    tg_sim_stop(sim);
    assert_int_equal(read(fd, text, sizeof text), 0);
    close(fd);
}

TEST(a_port_in_use_is_an_error) {
    tg_sim_config config = tg_sim_defaults();
    config.port = 0;
    tg_error err;
    tg_sim *first = tg_sim_start(&config, &err);
    config.port = port_of(first);
    assert_null(tg_sim_start(&config, &err));
    assert_contains(err.message, "address already in use");
    tg_sim_stop(first);
}

/* The command's settings begin with the configuration. */
TEST(the_defaults_are_those_of_the_flags) {
    const tg_option_group *groups = tg_sim_command.groups;
    tg_sim_config *parsed = tg_alloc(1, tg_sim_command.settings_size), defaults = tg_sim_defaults();
    tg_arguments arguments;
    tg_error err;
    assert_true(tg_options_parse(groups, parsed, 0, NULL, &arguments, &err));
    for (const tg_option_group *group = groups; group->options; group++) {
        for (const tg_option *option = group->options; option->name; option++) {
            if (group->offset + option->offset >= sizeof defaults) continue;
            void *flag = tg_option_field(group, option, parsed), *field = tg_option_field(group, option, &defaults);
            if (option->type == TG_OPT_TEXT)
                assert_string_equal(*(const char **)flag, *(const char **)field);
            else if (memcmp(flag, field, option->type == TG_OPT_FLAG ? sizeof(bool) : sizeof(int64_t)) != 0)
                fail_msg("--%s has another default in tg_sim_defaults", option->name);
        }
    }
    tg_options_deinit(groups, parsed, &arguments);
    free(parsed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_serves_from_its_own_thread_and_stops_with_a_stream_open),
        cmocka_unit_test(a_port_in_use_is_an_error),
        cmocka_unit_test(the_defaults_are_those_of_the_flags),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
