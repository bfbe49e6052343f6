#include "report/analysis.h"

#include "base/alloc.h"
#include "diagnose/endpoints.h"
#include "report/html.h"
#include "run/folder_read.h"
#include "run/folder_write.h"

void tg_analysis_init(tg_analysis *analysis, const tg_manifest *manifest) {
    *analysis = (tg_analysis){.manifest = manifest};
    tg_tally_init(&analysis->tally, &manifest->rules);
}

void tg_analysis_deinit(tg_analysis *analysis) {
    tg_summary_deinit(&analysis->summary);
    tg_charts_deinit(&analysis->charts);
    tg_call_sample_deinit(&analysis->calls);
    tg_tally_deinit(&analysis->tally);
}

void tg_analysis_add(tg_analysis *analysis, const tg_record *record) {
    int64_t good_before = analysis->tally.good;
    tg_tally_add(&analysis->tally, record);
    tg_call_sample_add(&analysis->calls, record, &analysis->manifest->rules);
    tg_charts_add(&analysis->charts, record, analysis->tally.good > good_before);
}

bool tg_analysis_add_servers(tg_analysis *analysis, const char *folder, tg_error *err) {
    const tg_tally *tally = &analysis->tally;
    return tg_server_view_read(&analysis->servers, folder, tally->first_start_us, tally->last_end_us, err);
}

static void put_diagnosis(tg_writer *writer, const tg_summary *summary) {
    const tg_analysis *analysis = TG_OWNER(summary, tg_analysis, summary);
    tg_findings_put(writer, "findings", &analysis->findings);
    tg_server_view_put(writer, "server_metrics", &analysis->servers);
}

void tg_analysis_conclude(tg_analysis *analysis) {
    tg_charts_conclude(&analysis->charts, analysis->tally.total);
    tg_summary_init(&analysis->summary, &analysis->tally, analysis->manifest);
    analysis->summary.put_diagnosis = put_diagnosis;
    tg_server_view_warn(&analysis->servers, &analysis->summary.warnings);
    tg_call_sample_finish(&analysis->calls);
    tg_diagnose(&analysis->calls, &analysis->summary, &analysis->servers, &analysis->findings);
}

bool tg_analysis_conclude_pool(tg_analysis *analysis, tg_run_pool *pool, tg_error *err) {
    if (tg_run_pool_is_one_run(pool)) {
        analysis->charts.is_pooled = false;
        if (!tg_analysis_add_servers(analysis, pool->runs[0].path, err)) return false;
    }
    tg_analysis_conclude(analysis);
    for (size_t i = 0; i < pool->warnings.count; i++)
        tg_warnings_add(&analysis->summary.warnings, pool->warnings.items[i].code, "%s",
                        pool->warnings.items[i].message);
    return !tg_pool_has_several_endpoints(pool) ||
           tg_diagnose_endpoints(pool, &analysis->summary, &analysis->findings, err);
}

bool tg_analysis_store(const tg_analysis *analysis, const char *folder, tg_error *err) {
    tg_buf text = {0};
    tg_summary_write(&analysis->summary, &text);
    bool stored = tg_folder_put_file(folder, TG_SUMMARY_FILE, tg_buf_slice(&text), err);
    text.len = 0;
    tg_html_run(analysis, &text);
    stored = stored && tg_folder_put_file(folder, TG_REPORT_FILE, tg_buf_slice(&text), err);
    tg_buf_deinit(&text);
    return stored;
}
