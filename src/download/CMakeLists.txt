pkg_check_modules(DOWNLOAD REQUIRED IMPORTED_TARGET libarchive libcrypto libcurl)

thaw_module_interface(download)
thaw_module(download PkgConfig::DOWNLOAD)
