#include "cli/shard_options.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/units.h"
#include "format/spelling.h"

const tg_option tg_shard_options[] = {
    {"shard", TG_OPT_TEXT, offsetof(tg_shard_settings, shard), .value_name = "I/N|auto[/N]",
     .help = "Send part I, from 0, of N parts of the plan; auto asks Open MPI, Slurm or Kubernetes"},
    {"start-at", TG_OPT_TEXT, offsetof(tg_shard_settings, start_at), .value_name = "TIME",
     .help = "Warm up at once, and measure from this time: Unix seconds, or ISO 8601 with a zone"},
    {0},
};

typedef struct {
    const char *rank, *size; /* variables; Kubernetes has none for the size */
} launcher;

/* The innermost first: the ranks of an mpirun inside a Slurm job or a pod inherit the rank of that as well. */
static const launcher launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
    {"SLURM_PROCID", "SLURM_NTASKS"},
    {"JOB_COMPLETION_INDEX", NULL},
};

static tg_slice variable(const char *name) { return tg_slice_trim(tg_slice_of(getenv(name))); }

static bool parse_whole(tg_slice text, int64_t *value) {
    tg_error ignored;
    return tg_parse_integer(tg_slice_trim(text), value, &ignored) && *value >= 0;
}

static bool read_variable(const char *name, int64_t *value, tg_error *err) {
    return parse_whole(variable(name), value) ||
           tg_fail(err, TG_ERR_USAGE, "unset it, or give the shard yourself, as in --shard 0/4",
                   "%s is \"%.*s\", which is not a whole number", name, TG_SLICE_ARG(variable(name)));
}

/* The count is TG_UNKNOWN unless the user gave it. */
static bool ask_launcher(tg_shard *shard, tg_error *err) {
    const launcher *found = launchers, *end = launchers + TG_COUNT(launchers);
    while (found < end && !(variable(found->rank).len && (!found->size || variable(found->size).len))) found++;
    if (found == end)
        return tg_fail(err, TG_ERR_USAGE,
                       "start it with mpirun, srun or an Indexed Job, or give the shard yourself, as in --shard 0/4",
                       "no launcher has set a rank and a size (OMPI_COMM_WORLD_RANK, SLURM_PROCID or "
                       "JOB_COMPLETION_INDEX)");
    if (!read_variable(found->rank, &shard->index, err)) return false;
    if (!found->size)
        return shard->count >= 0 || tg_fail(err, TG_ERR_USAGE, "add the Job's completions, as in --shard auto/4",
                                            "Kubernetes tells a pod its index, but not how many there are");
    int64_t given = shard->count;
    if (!read_variable(found->size, &shard->count, err)) return false;
    return given < 0 || given == shard->count ||
           tg_fail(err, TG_ERR_USAGE, "use --shard auto, which takes the launcher's size", "%s is %lld", found->size,
                   (long long)shard->count);
}

static bool check_range(tg_shard shard, tg_error *err) {
    if (shard.count < 1 || shard.count > TG_MOST_SHARDS)
        return tg_fail(err, TG_ERR_USAGE, "use 1 to 100000", "there cannot be %lld shards", (long long)shard.count);
    if (shard.index < shard.count) return true;
    tg_error_set(err, TG_ERR_USAGE, NULL, "there is no shard %lld among %lld", (long long)shard.index,
                 (long long)shard.count);
    tg_error_advise(err, "shards count from 0, so these are 0/%lld to %lld/%lld", (long long)shard.count,
                    (long long)shard.count - 1, (long long)shard.count);
    return false;
}

bool tg_shard_parse(const char *text, tg_shard *shard, tg_error *err) {
    tg_slice index, count = tg_slice_of(text);
    bool has_count = tg_slice_cut(&count, '/', &index), is_auto = tg_slice_eq(tg_slice_trim(index), TG_LIT("auto"));
    shard->count = TG_UNKNOWN;
    if (!(has_count ? parse_whole(count, &shard->count) : is_auto) || !(is_auto || parse_whole(index, &shard->index)))
        return tg_fail(err, TG_ERR_USAGE, "write it as in 0/4, auto or auto/4", "--shard \"%s\" names no shard", text);
    if ((!is_auto || ask_launcher(shard, err)) && check_range(*shard, err)) return true;
    tg_error_locate(err, "--shard %s", text);
    return false;
}

static bool parse_date(const char *text, int64_t *unix_us, tg_error *err) {
    const size_t year_digits = 4;
    tg_date date;
    if (strspn(text, "0123456789") != year_digits || !tg_read_date(tg_slice_of(text), &date) || !date.unix_ns.valid[0])
        return tg_fail(err, TG_ERR_USAGE, "write it as in 2030-01-31T17:30:00Z, or as $(($(date +%s) + 30))",
                       "--start-at \"%s\" is neither Unix seconds nor ISO 8601", text);
    *unix_us = tg_max(0, date.unix_ns.value[0] / TG_US);
    return date.has_zone || tg_fail(err, TG_ERR_USAGE, "add Z for UTC, or an offset as in +02:00",
                                    "--start-at \"%s\" has no zone, and machines may differ in theirs", text);
}

bool tg_start_parse(const char *text, int64_t *unix_us, tg_error *err) {
    const double year_2001_s = 978307200, year_2100_s = 4102444800;
    double seconds;
    tg_error not_a_number;
    if (!tg_parse_number(tg_slice_of(text), &seconds, &not_a_number)) return parse_date(text, unix_us, err);
    if (seconds < year_2001_s)
        return tg_fail(err, TG_ERR_USAGE, "give a time and not a delay, as in $(($(date +%s) + 30))",
                       "--start-at %s, as Unix seconds, is before the year 2001", text);
    if (seconds >= year_2100_s)
        return tg_fail(err, TG_ERR_USAGE, "give seconds and not milliseconds",
                       "--start-at %s, as Unix seconds, is after the year 2099", text);
    *unix_us = llround(seconds * 1e6);
    return true;
}
