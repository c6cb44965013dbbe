thaw_module_interface(transport)

# The module if it can be built, and otherwise nothing.
add_custom_target(thaw_serving)

pkg_check_modules(GRPC QUIET IMPORTED_TARGET grpc++)
find_package(Boost 1.81 QUIET CONFIG)
if(GRPC_FOUND AND Boost_FOUND)
  thaw_module(transport PkgConfig::GRPC Boost::headers)
  add_dependencies(thaw_serving thaw_transport)
endif()
