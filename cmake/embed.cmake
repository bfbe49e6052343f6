# Compiles the styles and scripts of the HTML report and the live page into the program, so that both open offline.
# Sets TG_PAGE_FILES to the C file that it makes, which defines what report/html_files.h and telemetry/live.c declare.

find_file(TG_CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js NO_DEFAULT_PATH
          DOC "The minified build of Chart.js 3 that HTML reports embed")

# Sets `out` to the library's text, or to nothing if no usable one is installed.
function(tg_read_chart_library out)
  set(text "")
  if(EXISTS "${TG_CHART_JS}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${TG_CHART_JS}")
    file(READ "${TG_CHART_JS}" text)
  endif()
  # The version stands in the licence notice, which so is sure to be kept. Those tags would end the script early.
  if(NOT text MATCHES "Chart\\.js v3\\." OR text MATCHES "</[Ss][Cc][Rr][Ii][Pp][Tt]|<!--")
    message(WARNING "Chart.js 3 was not found, so HTML reports will have tables and no charts. "
                    "Install libjs-chart.js, or name a chart.min.js with -DTG_CHART_JS=FILE.")
    set(text "")
  endif()
  # A browser reads CR LF as LF before it checks a script's hash, and its tools would fetch a source map.
  string(REPLACE "\r\n" "\n" text "${text}")
  string(REGEX REPLACE "//# sourceMappingURL=[^\n]*" "" text "${text}")
  set(${out} "${text}" PARENT_SCOPE)
endfunction()

# Appends the definition of tg_page_NAME to `code`.
function(tg_embed name text)
  string(HEX "${text}" bytes)
  string(SHA256 hash "${text}")
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(REGEX REPLACE "(..)" "0x\\1," hash "${hash}")
  string(APPEND code "static const unsigned char ${name}[] = {${bytes}0};\n"
         "const tg_page_file tg_page_${name} = {{(const char *)${name}, sizeof ${name} - 1}, {${hash}}};\n")
  set(code "${code}" PARENT_SCOPE)
endfunction()

function(tg_write_page_files path)
  set(code "#include \"base/page_file.h\"\n")
  foreach(file IN ITEMS report/page/style.css report/page/plots.js telemetry/live/live_style.css
                        telemetry/live/live_script.js)
    set(source "${PROJECT_SOURCE_DIR}/src/${file}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
    file(READ "${source}" text)
    get_filename_component(name "${file}" NAME_WE)
    tg_embed(${name} "${text}")
  endforeach()
  tg_read_chart_library(text)
  tg_embed(chart_library "${text}")
  file(WRITE "${path}.new" "${code}")
  configure_file("${path}.new" "${path}" COPYONLY) # Leaves an unchanged file alone, so that nothing is built again.
endfunction()

set(TG_PAGE_FILES "${PROJECT_BINARY_DIR}/page_files.c")
tg_write_page_files("${TG_PAGE_FILES}")
