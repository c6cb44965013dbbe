#include "frontends/tensorflow/files/op_library.h"

#include <dlfcn.h>

#include <filesystem>
#include <span>

#include "base/error.h"
#include "io/overwrite_guard.h"
#include "thaw/plugin.h"

namespace thaw::tf {
namespace {

constexpr const char* kAdvice = "a plug-in is written against thaw/plugin.h; one for TensorFlow does not fit";

std::span<const thaw_op> ops_in(const std::string& path) {
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent))
    fail("there is no op library {}", quote(path));
  io::note_input(path);
  void* handle = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) fail("cannot load the op library: {}\n{}", dlerror(), kAdvice);
  const auto* library = static_cast<const thaw_op_library*>(dlsym(handle, "thaw_plugin"));
  if (!library) fail("{} does not define thaw_plugin\n{}", quote(path), kAdvice);
  if (library->version != THAW_PLUGIN_VERSION) {
    fail(
        "{} has version {} of the plug-in interface, but this Thaw has {}\nbuild it with this Thaw's headers",
        quote(path), library->version, THAW_PLUGIN_VERSION);
  }
  return {library->ops, library->ops ? library->op_count : 0};
}

}  // namespace

CustomOps load_op_libraries(const std::vector<std::string>& paths) {
  CustomOps ops;
  for (const std::string& path : paths) {
    for (const thaw_op& op : ops_in(path)) {
      if (!op.name || !op.infer || !op.compute)
        fail("an op of {} lacks its name, infer or compute", quote(path));
      if (ops.emplace(op.name, &op).first->second != &op)
        fail("the op {} is defined a second time, in {}", quote(op.name), quote(path));
    }
  }
  return ops;
}

}  // namespace thaw::tf
