#include "diagnose/ranking.h"

#include "base/units.h"

typedef struct {
    const char *consumer_next, *owner_next;
} advice;

static const advice model_is_slow = {
    "Lower picks, candidates or history under recommend, leave out explain, or try mode: logprobs or rerank.",
    "Turn prefix caching on, use a smaller model or add a replica; diagnose --url on the model tells which."};
static const advice model_fails = {
    "Run tailgate recommend --config with the same file: it shows the prompt, and the model's reply or error.",
    "Look the model's calls up in its server's log."};
static const advice model_is_not_asked = {
    "Set route under recommend, and send sessions that leave two items or more to rank.",
    "Nothing: the model was not asked."};
static const advice own_work_is_slow = {
    "Run it again with fewer sessions at once, and without query and filter, to see which of them costs the time.",
    "Give the gateway more threads, and check the embedding server and pgvector if it uses them."};

bool tg_needed_no_model(tg_slice why) {
    return tg_slice_eq(why, TG_LIT("no_route")) || tg_slice_eq(why, TG_LIT("nothing_to_rank"));
}

static const advice *advice_for(const char *why) {
    if (strcmp(why, "deadline") == 0 || strcmp(why, "too_slow") == 0) return &model_is_slow;
    if (tg_needed_no_model(tg_slice_of(why))) return &model_is_not_asked;
    return strcmp(why, "no_time") == 0 ? &own_work_is_slow : &model_fails;
}

static void begin(tg_finding *finding, const char *cause, const advice *next) {
    *finding = (tg_finding){.cause = cause,
                            .basis = TG_SERVER_REPORTED,
                            .share = finding->share,
                            .consumer_next = next->consumer_next,
                            .owner_next = next->owner_next};
}

bool tg_describe_fallbacks(const tg_tally *tally, tg_finding *finding) {
    const tg_served_tally *served = &tally->served;
    int64_t asked = served->total - served->by[TG_SERVED_CACHE], fallbacks = served->by[TG_SERVED_RETRIEVAL], most = 0;
    const char *commonest = NULL;
    for (size_t i = 0; i < served->why_count; i++) {
        const char *word = served->whys[i].word;
        bool is_models = strcmp(word, "cut_short") == 0 || strcmp(word, "repaired") == 0;
        if (is_models || served->whys[i].count <= most) continue;
        commonest = word;
        most = served->whys[i].count;
    }
    if (!fallbacks || !commonest) return false;
    begin(finding, "served_by_retrieval", advice_for(commonest));
    tg_finding_state(finding, "Retrieval served %s of %s rankings; the commonest reason is %s, for %s of them.",
                     tg_show_count(fallbacks).text, tg_show_count(asked).text, commonest, tg_show_count(most).text);
    tg_finding_add_figure(finding, "affected_share", (double)fallbacks / (double)asked);
    return true;
}

static double p99_of(const tg_histogram *values) { return tg_histogram_percentile(values, TG_WHOLE / 100 * 99); }

bool tg_describe_slowest_step(const tg_tally *tally, tg_finding *finding) {
    const tg_histogram *steps = tally->served.steps_ms;
    size_t slowest = TG_RETRIEVE;
    for (size_t i = 0; i < TG_PIPELINE_STEPS; i++)
        if (p99_of(&steps[i]) > p99_of(&steps[slowest])) slowest = i;
    double p50_ms = tg_histogram_percentile(&steps[slowest], TG_WHOLE / 2), p99_ms = p99_of(&steps[slowest]);
    double whole_ms = p99_of(&tally->metrics[TG_E2E]);
    if (!(p99_ms >= whole_ms / 2)) return false; /* The time went outside the recommender. */
    begin(finding, "stage", slowest == TG_INFER ? &model_is_slow : &own_work_is_slow);
    tg_slice_copy(TG_LIT("recommend"), finding->service, sizeof finding->service);
    tg_slice_copy(tg_slice_of(tg_pipeline_step_names[slowest]), finding->stage, sizeof finding->stage);
    tg_finding_state(finding, "The recommender's longest step is %s: typically %s, and %s at p99, where e2e is %s.",
                     finding->stage, tg_show_ms(p50_ms).text, tg_show_ms(p99_ms).text, tg_show_ms(whole_ms).text);
    tg_finding_add_figure(finding, "step_p50_ms", p50_ms);
    tg_finding_add_figure(finding, "step_p99_ms", p99_ms);
    return true;
}
