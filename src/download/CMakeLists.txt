pkg_check_modules(DOWNLOAD REQUIRED IMPORTED_TARGET libarchive libcrypto libcurl)

# Its users see the header, and link to nothing.
set(root "${PROJECT_BINARY_DIR}/layers/download")
file(MAKE_DIRECTORY "${root}")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/download" SYMBOLIC)
add_library(thaw_download_interface INTERFACE)
target_include_directories(thaw_download_interface INTERFACE "${root}")

add_library(thaw_download MODULE module.cc)
target_link_libraries(thaw_download PRIVATE thaw_download_interface PkgConfig::DOWNLOAD)
set_target_properties(thaw_download PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
