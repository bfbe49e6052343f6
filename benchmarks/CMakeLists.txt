# The instruments that run.py measures with. They borrow inline helpers from src/base and link none of Tailgate.
foreach(name truth_server instant_server bare_reader meter)
  add_executable(${name} ${name}.c)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PRIVATE tg_warnings)
endforeach()

add_executable(diagnosis diagnosis.c diagnosis_cases.c diagnosis_rig.c)
target_link_libraries(diagnosis PRIVATE tg_core)

add_executable(contest contest.c contest_trials.c)
target_link_libraries(contest PRIVATE tg_core)

# Each study is one file that drives a part of Tailgate directly.
file(GLOB studies CONFIGURE_DEPENDS study_*.c)
foreach(source IN LISTS studies)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE tg_core)
endforeach()
