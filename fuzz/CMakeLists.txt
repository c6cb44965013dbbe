# thaw_fuzzer(<name> <target>...) builds <name>.cc into fuzz_<name>.
function(thaw_fuzzer name)
  add_executable(fuzz_${name} ${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE thaw_fuzz_support ${ARGN})
  target_link_options(fuzz_${name} PRIVATE $<$<BOOL:${THAW_FUZZERS}>:-fsanitize=fuzzer>)
  # Without libFuzzer there is no main(). The target is then there only for clang-tidy's sake.
  if(NOT THAW_FUZZERS)
    set_target_properties(fuzz_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

add_library(thaw_fuzz_support OBJECT EXCLUDE_FROM_ALL support.cc)
target_link_libraries(thaw_fuzz_support PUBLIC thaw_base)

thaw_fuzzer(checkpoint thaw_tensorflow)
thaw_fuzzer(fpga thaw_fpga)
thaw_fuzzer(graph thaw_session)
thaw_fuzzer(idx thaw_tensorflow)
thaw_fuzzer(keras thaw_session)
thaw_fuzzer(lambda thaw_keras)
thaw_fuzzer(manifest thaw_bench)
thaw_fuzzer(request thaw_serve)
thaw_fuzzer(tflite thaw_session)
thaw_fuzzer(value thaw_tensorflow)

target_sources(fuzz_graph PRIVATE text_mutator.cc)
set_source_files_properties(text_mutator.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

if(THAW_FUZZERS)
  set_source_files_properties(../src/io/checksum.cc TARGET_DIRECTORY thaw_io
    PROPERTIES COMPILE_DEFINITIONS FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()
