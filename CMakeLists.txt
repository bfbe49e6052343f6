cmake_minimum_required(VERSION 3.18)
project(tailgate VERSION 0.1.0 LANGUAGES C)

option(TG_WERROR "Treat compiler warnings as errors" OFF)
option(TG_TESTS "Build the unit tests" OFF)
option(TG_BENCHMARKS "Build the programs that benchmarks/run.py measures with" OFF)
set(TG_SANITIZE "" CACHE STRING "Sanitizers to build with, as in address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g") # Assertions stay on: stopping is better than a wrong number.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(TG_SANITIZE)
  add_compile_options(-fsanitize=${TG_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1)
  add_link_options(-fsanitize=${TG_SANITIZE})
else()
  add_compile_options(-ffile-prefix-map=${PROJECT_SOURCE_DIR}=.) # What is shipped does not tell where it was built.
  add_link_options(LINKER:-z,relro,-z,now)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET libuv openssl>=3 libnghttp2 jansson zlib yaml-0.1 libpcre2-8)
pkg_check_modules(LIBPQ REQUIRED libpq) # Only its header: the library is loaded when pgvector is used.
include(cmake/llhttp.cmake)
include(cmake/embed.cmake)

add_library(tg_warnings INTERFACE)
target_compile_definitions(tg_warnings INTERFACE _GNU_SOURCE)
target_compile_options(tg_warnings INTERFACE -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes
                       -Wmissing-prototypes -Wformat=2 -Wno-format-nonliteral $<$<BOOL:${TG_WERROR}>:-Werror>)

file(GLOB sources CONFIGURE_DEPENDS src/*/*.c)
list(FILTER sources EXCLUDE REGEX "src/cli/main\\.c$")
add_library(tg_core STATIC ${sources} ${TG_PAGE_FILES})
target_include_directories(tg_core PUBLIC src)
target_compile_definitions(tg_core PUBLIC TG_VERSION="${PROJECT_VERSION}")
target_link_libraries(tg_core PUBLIC tg_warnings tg_llhttp PkgConfig::DEPS Threads::Threads m ${CMAKE_DL_LIBS})
file(GLOB pgvector_sources CONFIGURE_DEPENDS src/recommend/pgvector*.c)
list(TRANSFORM LIBPQ_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE libpq_flags)
set_source_files_properties(${pgvector_sources} PROPERTIES COMPILE_OPTIONS "${libpq_flags}")

add_executable(tailgate src/cli/main.c)
target_link_libraries(tailgate PRIVATE tg_core)

if(TG_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  # Its tests build it themselves. This tells clang-tidy how.
  add_library(failing MODULE EXCLUDE_FROM_ALL tests/faults/failing.c)
  target_link_libraries(failing PRIVATE tg_warnings)
endif()

if(TG_TESTS OR TG_SANITIZE MATCHES "fuzzer")
  add_subdirectory(tests/fuzz)
endif()

if(TG_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
