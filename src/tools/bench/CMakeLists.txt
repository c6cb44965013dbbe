thaw_layer(tools/bench USES check COLD UNITY LIBRARIES nlohmann_json::nlohmann_json)

set(page "${CMAKE_CURRENT_SOURCE_DIR}/bench_page.html")
set_source_files_properties(bench_reports.cc PROPERTIES OBJECT_DEPENDS "${page}"
  COMPILE_DEFINITIONS "THAW_BENCH_PAGE=\"${page}\"")
