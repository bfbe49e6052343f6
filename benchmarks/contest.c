/* Prints the table of simulated error rates in docs/scoring.md. */
#include <math.h>
#include <stdio.h>

#include "base/units.h"
#include "contest_trials.h"

enum { SEED = 1000, RUNS = 1000 };

int main(void) {
    puts("| Candidates | Rule | Tasks | All intervals hold | Best one stopped | A bad one passes | Best one accepted | "
         "Calls |");
    puts("| --- | --- | --- | --- | --- | --- | --- | --- |");
    for (const contest_case *trial = contest_cases; trial < contest_cases + contest_case_count; trial++) {
        contest_rates rates = contest_simulate(trial, SEED, RUNS);
        printf("| %s | `%s` | %s | %s | %s | %s | %s | %s |\n", trial->name, trial->rule,
               tg_show_count((int64_t)trial->tasks).text, tg_show_percent(rates.all_covered).text,
               tg_show_percent(rates.best_stopped).text, tg_show_percent(rates.unacceptable_passed).text,
               tg_show_percent(rates.best_accepted).text, tg_show_percent(round(1000 * rates.calls) / 1000).text);
    }
    return 0;
}
