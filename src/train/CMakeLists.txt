thaw_layer(train USES autodiff session COLD UNITY
  LIBRARIES thaw_mpi_interface PkgConfig::RE2 nlohmann_json::nlohmann_json ${FARMHASH})
add_dependencies(thaw_train thaw_download)
if(TARGET thaw_mpi)
  add_dependencies(thaw_train thaw_mpi)
endif()
