find_package(Eigen3 REQUIRED NO_MODULE GLOBAL)
find_package(fmt REQUIRED GLOBAL)
find_package(Threads REQUIRED)

thaw_layer(base LIBRARIES Eigen3::Eigen Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(thaw_base PUBLIC "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(thaw_base PUBLIC fmt::fmt)

set_source_files_properties(convert.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
