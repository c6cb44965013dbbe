thaw_layer(train USES autodiff harness COLD UNITY
  LIBRARIES thaw_mpi_interface PkgConfig::RE2 nlohmann_json::nlohmann_json ${FARMHASH_LIBRARY})
if(TARGET thaw_mpi)
  add_dependencies(thaw_train thaw_mpi)
endif()
