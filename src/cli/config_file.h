/* --config: flags from a YAML file. */
#pragma once

#include "cli/options.h"
#include "format/yaml.h"

/* Sets what the file holds and the command line has not set. */
bool tg_config_file_apply(const char *path, const tg_option_group *groups, void *settings, tg_arguments *arguments,
                          tg_error *err);
/* The same for one mapping in a file, but for the keys in `sections`, which is NULL or ends with NULL. */
bool tg_config_mapping_apply(const tg_yaml *yaml, const tg_yaml_node *mapping, const char *const *sections,
                             const tg_option_group *groups, void *settings, tg_arguments *arguments, tg_error *err);
