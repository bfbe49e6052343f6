# Each test_*.c is one cmocka program; every other C file here is shared by them.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB programs CONFIGURE_DEPENDS test_*.c)
file(GLOB support CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM support ${programs})

add_library(tg_test_support STATIC ${support})
target_link_libraries(tg_test_support PUBLIC tg_core PkgConfig::CMOCKA)
target_compile_definitions(tg_test_support PUBLIC TG_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

foreach(program ${programs})
  get_filename_component(name ${program} NAME_WE)
  add_executable(${name} ${program})
  target_link_libraries(${name} PRIVATE tg_test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

target_sources(test_diagnosis PRIVATE ../../benchmarks/diagnosis_cases.c ../../benchmarks/diagnosis_rig.c)
target_sources(test_contest PRIVATE ../../benchmarks/contest_trials.c)
