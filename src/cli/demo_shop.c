#include "cli/demo_shop.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/random.h"
#include "base/write.h"
#include "recommend/index_build.h"

enum { PRODUCTS = 8, COLOURS = 3, PER_AISLE = PRODUCTS * COLOURS, FIRST_ID = 100 };
enum { BASKETS = 600, SHOPPERS = 150, BASKET_ITEMS = 4, SESSIONS = 600, FIRST_TIMESTAMP = 1700000000 };

static const char *const colours[COLOURS] = {"Green", "Grey", "Orange"};
static const struct {
    const char *name, *products[PRODUCTS];
} aisles[] = {
    {"camping", {"tent", "sleeping bag", "stove", "lantern", "rucksack", "flask", "hammock", "cool box"}},
    {"baking", {"mixing bowl", "whisk", "cake tin", "rolling pin", "apron", "sieve", "scales", "cooling rack"}},
    {"cycling", {"helmet", "bell", "pannier", "bike lock", "pump", "saddle", "rear light", "bottle cage"}},
    {"garden", {"trowel", "watering can", "plant pot", "hose", "kneeler", "shears", "seed tray", "bird feeder"}},
    {"study", {"notebook", "fountain pen", "desk lamp", "stapler", "bookend", "pencil case", "ruler", "binder"}},
};

static void write_items(tg_buf *out) {
    tg_buf_add_str(out, "item_id,title,aisle\n");
    for (size_t i = 0; i < TG_COUNT(aisles) * PER_AISLE; i++)
        tg_buf_printf(out, "%zu,%s %s,%s\n", FIRST_ID + i, colours[i % COLOURS],
                      aisles[i / PER_AISLE].products[i % PER_AISLE / COLOURS], aisles[i / PER_AISLE].name);
}

/* A shopper keeps to one aisle. */
static size_t draw_item(tg_random *random, size_t shopper) {
    return FIRST_ID + shopper % TG_COUNT(aisles) * PER_AISLE + tg_random_below(random, PER_AISLE);
}

static void write_events(tg_buf *out) {
    tg_random random = tg_random_for(1, 0);
    tg_buf_add_str(out, "user_id,item_id,timestamp,basket_id\n");
    for (size_t i = 0; i < (size_t)BASKETS * BASKET_ITEMS; i++) {
        size_t basket = i / BASKET_ITEMS, shopper = basket % SHOPPERS;
        tg_buf_printf(out, "%zu,%zu,%zu,%zu\n", shopper, draw_item(&random, shopper), FIRST_TIMESTAMP + 600 * basket,
                      basket);
    }
}

static void write_tasks(tg_buf *out) {
    tg_random random = tg_random_for(1, 1);
    for (size_t i = 0; i < SESSIONS; i++)
        tg_buf_printf(out, "{\"user_id\":%zu,\"cart\":[%zu,%zu],\"k\":5}\n", i % SHOPPERS, draw_item(&random, i),
                      FIRST_ID + i % TG_COUNT(aisles) * PER_AISLE + i / SHOPPERS);
}

static const struct {
    const char *name;
    void (*write)(tg_buf *out);
} files[] = {{"items.csv", write_items}, {"events.csv", write_events}, {TG_DEMO_TASKS, write_tasks}};

static bool save(const char *path, tg_slice text, tg_error *err) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool saved = (fd >= 0 && tg_write_all(fd, text)) || tg_fail(err, TG_ERR_RUN, "point TMPDIR at a folder with room",
                                                                "cannot write %s: %s", path, strerror(errno));
    if (fd >= 0) close(fd);
    return saved;
}

bool tg_demo_shop_write(const char *folder, tg_error *err) {
    tg_buf text = {0};
    bool saved = true;
    for (size_t i = 0; saved && i < TG_COUNT(files); i++, text.len = 0) {
        files[i].write(&text);
        saved = save(tg_path_in(folder, files[i].name).text, tg_buf_slice(&text), err);
    }
    tg_buf_deinit(&text);
    return saved && tg_index_build_files(tg_path_in(folder, files[0].name).text, tg_path_in(folder, files[1].name).text,
                                         tg_path_in(folder, TG_DEMO_INDEX).text, err);
}

void tg_demo_shop_remove(const char *folder) {
    for (size_t i = 0; i < TG_COUNT(files); i++) unlink(tg_path_in(folder, files[i].name).text);
    unlink(tg_path_in(folder, TG_DEMO_INDEX).text);
}
