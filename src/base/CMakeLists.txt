find_package(Eigen3 REQUIRED NO_MODULE GLOBAL)
find_package(fmt REQUIRED GLOBAL)
find_package(Threads REQUIRED)

thaw_layer(base LIBRARIES Eigen3::Eigen Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(thaw_base PUBLIC "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(thaw_base PUBLIC fmt::fmt)

set_source_files_properties(convert.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

# A newer GCC takes a precompiled header only at the level of optimisation that it was made with.
add_library(thaw_cold_header OBJECT EXCLUDE_FROM_ALL "${PROJECT_BINARY_DIR}/empty.cc")
target_link_libraries(thaw_cold_header PRIVATE fmt::fmt)
target_compile_options(thaw_cold_header PRIVATE -O1)
target_precompile_headers(thaw_cold_header PRIVATE "${PROJECT_SOURCE_DIR}/cmake/precompiled.h")
