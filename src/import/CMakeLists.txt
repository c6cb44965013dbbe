thaw_layer(import USES formats host reference COLD)

# The families of ops use the same private names, so only the rest is compiled as one.
file(GLOB families CONFIGURE_DEPENDS ops/*.cc)
set_source_files_properties(${families} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(thaw_import PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
