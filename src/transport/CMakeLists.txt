thaw_module_interface(transport)

pkg_check_modules(GRPC QUIET IMPORTED_TARGET grpc++)
find_package(Boost 1.81 QUIET CONFIG)
if(GRPC_FOUND AND Boost_FOUND)
  thaw_module(transport PkgConfig::GRPC Boost::headers)
endif()
