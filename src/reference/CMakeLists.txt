find_package(tsl-robin-map REQUIRED)

thaw_layer(reference USES ir UNITY LIBRARIES tsl::robin_map)

# At -O2, GCC 12 vectorises no loop whose length is unknown.
set_source_files_properties(heavy.cc PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3>")
