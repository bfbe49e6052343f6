/* Every command, each defined in the file of its name. */
#pragma once

#include "cli/command.h"

extern const tg_command tg_demo_command, tg_bench_command, tg_report_command, tg_compare_command, tg_sim_command;
extern const tg_command tg_capacity_command, tg_diagnose_command, tg_trace_command, tg_serve_command;
extern const tg_command tg_monitor_command, tg_index_command, tg_recommend_command, tg_experiment_command;
