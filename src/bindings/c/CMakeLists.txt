# The shared libraries: libthaw_cxx holds the engine, and libthaw is the C ABI over it.

add_library(thaw_cxx SHARED "${PROJECT_BINARY_DIR}/empty.cc")
target_link_libraries(thaw_cxx PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,thaw_session>)
target_include_directories(thaw_cxx INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(thaw_cxx INTERFACE cxx_std_20)
thaw_exports(thaw_cxx cxx.map)
# Its classes may change with each minor release.
set_target_properties(thaw_cxx PROPERTIES
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} EXPORT_NAME cxx)

add_library(thaw_c SHARED c_api.cc)
target_link_libraries(thaw_c PUBLIC thaw_cxx)
target_compile_definitions(thaw_c PRIVATE THAW_VERSION="${PROJECT_VERSION}")
thaw_exports(thaw_c c.map)
set_target_properties(thaw_c PROPERTIES OUTPUT_NAME thaw SOVERSION 0 EXPORT_NAME thaw INSTALL_RPATH $ORIGIN)

# Beside the modules that they load.
set_target_properties(thaw_c thaw_cxx PROPERTIES
  VERSION ${PROJECT_VERSION} LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# Plain `make` leaves out the modules that are slow to build, and its result can be installed too.
add_custom_target(thaw_shipped DEPENDS thaw thaw_c ${THAW_MODULES})

# Always lib, on any distribution: the program looks for its modules in ../lib.
install(TARGETS thaw DESTINATION bin)
install(TARGETS ${THAW_MODULES} DESTINATION lib OPTIONAL)
install(TARGETS thaw_c thaw_cxx EXPORT thaw DESTINATION lib)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/thaw" DESTINATION include)
set(documents CHANGELOG.md LICENSE README.md SECURITY.md)
list(TRANSFORM documents PREPEND "${PROJECT_SOURCE_DIR}/")
install(FILES ${documents} DESTINATION share/doc/thaw)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/docs" "${PROJECT_SOURCE_DIR}/examples" DESTINATION share/doc/thaw
  PATTERN __pycache__ EXCLUDE)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(thaw-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT thaw FILE thaw-targets.cmake NAMESPACE thaw:: DESTINATION lib/cmake/thaw)
install(FILES thaw-config.cmake "${CMAKE_CURRENT_BINARY_DIR}/thaw-config-version.cmake" DESTINATION lib/cmake/thaw)

configure_file(thaw.pc.in thaw.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/thaw.pc" DESTINATION lib/pkgconfig)
