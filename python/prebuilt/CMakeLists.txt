# `make wheel` gives this project to pip, so that the wheel is made of what build/ has already compiled.
cmake_minimum_required(VERSION 3.25)
project(thaw_prebuilt NONE)

add_custom_target(thaw_python)  # pyproject.toml asks for it.
install(SCRIPT "${CMAKE_CURRENT_SOURCE_DIR}/../../build/python/cmake_install.cmake" COMPONENT wheel)
