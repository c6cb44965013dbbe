# Builds the package in <build>/python, where PYTHONPATH can find it, and installs it as a wheel's contents.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package "${CMAKE_CURRENT_BINARY_DIR}/thaw")
file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
if(THAW_PORTABLE)
  set(abi STABLE_ABI)
endif()
nanobind_add_module(thaw_python ${abi} NB_DOMAIN thaw NB_SUPPRESS_WARNINGS PROTECT_STACK ${sources})
target_link_libraries(thaw_python PRIVATE thaw_check thaw_train)
target_compile_definitions(thaw_python PRIVATE THAW_VERSION="${PROJECT_VERSION}")
thaw_exports(thaw_python native/exports.map)
set_target_properties(thaw_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}")
add_dependencies(thaw_python thaw ${THAW_MODULES})

file(MAKE_DIRECTORY "${package}")
file(GLOB files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" thaw_command.py thaw/*.*)
foreach(file ${files})
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${file}" "${CMAKE_CURRENT_BINARY_DIR}/${file}" SYMBOLIC)
endforeach()
list(TRANSFORM THAW_MODULES REPLACE ".+" "lib\\0.so" OUTPUT_VARIABLE module_files)
foreach(file thaw ${module_files})
  file(CREATE_LINK "../../${file}" "${package}/${file}" SYMBOLIC)
endforeach()

set(for_wheels COMPONENT wheel EXCLUDE_FROM_ALL)
install(FILES thaw_command.py DESTINATION . ${for_wheels})
install(DIRECTORY thaw DESTINATION . ${for_wheels} PATTERN __pycache__ EXCLUDE)
install(TARGETS thaw_python thaw ${THAW_MODULES} DESTINATION thaw ${for_wheels})
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
  \"${Python_EXECUTABLE}\" \"${CMAKE_CURRENT_SOURCE_DIR}/bundle.py\" \"\${CMAKE_INSTALL_PREFIX}/thaw\"
  $<$<BOOL:${THAW_PORTABLE}>:--portable>)" ${for_wheels})
