# One program holds every target. Without libFuzzer they are only compiled, so that any test build finds a stale one.
file(GLOB targets CONFIGURE_DEPENDS *.c)
if(NOT TG_SANITIZE MATCHES "fuzzer")
  add_library(fuzz OBJECT ${targets})
  target_link_libraries(fuzz PRIVATE tg_core)
  return()
endif()

add_executable(fuzz ${targets})
target_link_libraries(fuzz PRIVATE tg_core)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
# Random input must never reach a network or a shell, so these calls end the run.
foreach(call socket getaddrinfo posix_spawn)
  target_link_options(fuzz PRIVATE LINKER:--wrap=${call} LINKER:--defsym=__wrap_${call}=fuzz_forbidden_call)
endforeach()
# A seeded run has to repeat.
target_link_options(fuzz PRIVATE LINKER:--wrap=tg_random_entropy LINKER:--defsym=__wrap_tg_random_entropy=fuzz_entropy)
