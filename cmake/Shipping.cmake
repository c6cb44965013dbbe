# What the shared libraries and the Python package have in common. Include it after the layers.

# THAW_MODULES lists the targets that are loaded on demand, of those that could be built here.
set(THAW_MODULES "")
get_property(folders DIRECTORY PROPERTY SUBDIRECTORIES)
while(folders)
  list(POP_FRONT folders folder)
  get_property(inner DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
  list(APPEND folders ${inner})
  get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    if(type STREQUAL MODULE_LIBRARY)
      list(APPEND THAW_MODULES ${target})
      # A toolkit's libraries are often outside the loader's own folders. A path of the build's own would end
      # in an empty entry, which means the working folder.
      set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
    endif()
  endforeach()
endwhile()

# thaw_exports(<target> <version script>) hides every symbol that the script does not name.
function(thaw_exports target script)
  cmake_path(ABSOLUTE_PATH script)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}")
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${script}")
endfunction()
