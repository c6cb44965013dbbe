# For targets that have no source of their own.
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/empty.cc" CONTENT "")

# thaw_layer(<folder> [USES <layer>...] [LIBRARIES <target>...] [COLD] [UNITY])
#
# Makes src/<folder> the library thaw_<name>. A layer's headers are reached through a link that only its
# users have on their include path, so an include that goes against the architecture does not compile.
# COLD marks code that runs once per model: -O1 builds it much sooner, and nobody can tell the difference.
# UNITY compiles the files as one, in a quarter of the time; their private names must then differ.
function(thaw_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "COLD;UNITY" "" "USES;LIBRARIES")
  cmake_path(GET folder FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${folder}/*.cc")
  add_library(thaw_${name} STATIC ${sources})

  set(root "${PROJECT_BINARY_DIR}/layers/${name}")
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY "${root}/${parent}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/src/${folder}" "${root}/${folder}" SYMBOLIC)
  target_include_directories(thaw_${name} PUBLIC "${root}")

  list(TRANSFORM arg_USES PREPEND thaw_)
  target_link_libraries(thaw_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LIBRARIES})
  set(precompiled thaw_base)
  if(arg_COLD AND CMAKE_BUILD_TYPE STREQUAL Release)
    target_compile_options(thaw_${name} PRIVATE -O1)
    set(precompiled thaw_cold_header)
  endif()
  if(arg_UNITY)
    set_target_properties(thaw_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  elseif(THAW_LINT)
    return()
  elseif(name STREQUAL base)
    target_precompile_headers(thaw_base PRIVATE "${PROJECT_SOURCE_DIR}/cmake/precompiled.h")
  else()
    target_precompile_headers(thaw_${name} REUSE_FROM ${precompiled})
  endif()
endfunction()

# The users of thaw_<folder>_interface see a module's header, and link to nothing.
function(thaw_module_interface name)
  set(root "${PROJECT_BINARY_DIR}/layers/${name}")
  file(MAKE_DIRECTORY "${root}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/${name}" SYMBOLIC)
  add_library(thaw_${name}_interface INTERFACE)
  target_include_directories(thaw_${name}_interface INTERFACE "${root}")
endfunction()

# thaw_module(<folder> <library>...) makes src/<folder> the module libthaw_<folder>.so, which is loaded on demand.
function(thaw_module name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_library(thaw_${name} MODULE ${sources})
  target_link_libraries(thaw_${name} PRIVATE thaw_${name}_interface ${ARGN})
  set_target_properties(thaw_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
endfunction()

# thaw_unity_groups(<target> <folder>...) compiles each folder as one file, and any other file alone.
function(thaw_unity_groups target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(folder ${ARGN})
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
endfunction()
