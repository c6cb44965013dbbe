thaw_module_interface(download)

# A bundled libcurl would not know where the system keeps its certificates.
if(THAW_PORTABLE)
  add_custom_target(thaw_download)
  return()
endif()

pkg_check_modules(DOWNLOAD REQUIRED IMPORTED_TARGET libarchive libcrypto libcurl)
thaw_module(download PkgConfig::DOWNLOAD)
