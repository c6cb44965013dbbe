# `make wheel` gives this project to pip, so that the wheel is made of what build/ has already compiled.
cmake_minimum_required(VERSION 3.25)
project(thaw_prebuilt NONE)

add_custom_target(thaw_python)  # pyproject.toml asks for it.
set(THAW_BUILD "${CMAKE_CURRENT_SOURCE_DIR}/../../build" CACHE PATH "The build folder")
install(SCRIPT "${THAW_BUILD}/python/cmake_install.cmake" COMPONENT wheel)
