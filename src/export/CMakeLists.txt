thaw_layer(export USES host_ops passes COLD UNITY)
target_compile_definitions(thaw_export PRIVATE THAW_VERSION="${PROJECT_VERSION}")

# The core and ONNX both have a Node, a Graph and a reshape.
thaw_unity_groups(thaw_export onnx rewrite)
