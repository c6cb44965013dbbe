#include "base/module.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "base/error.h"

namespace thaw {
namespace {

namespace fs = std::filesystem;

fs::path own_folder() {
  Dl_info info;
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_folder), &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  // The loader has no name for the program itself.
  return fs::weakly_canonical(object && *object->l_name ? object->l_name : "/proc/self/exe").parent_path();
}

}  // namespace

ModuleEntry load_module(const char* file, const char* symbol, Binding binding) {
  const fs::path home = own_folder();
  for (const char* folder : {".", "../lib"}) {
    const fs::path path = (home / folder / file).lexically_normal();
    if (std::error_code unreadable; !fs::is_regular_file(path, unreadable)) continue;
    // It would end the process.
    if (binding == Binding::OwnFirst && dlsym(RTLD_DEFAULT, "__asan_init"))
      return {nullptr, true, "AddressSanitizer does not allow a module to prefer its own symbols"};
    void* module =
        dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | (binding == Binding::OwnFirst ? RTLD_DEEPBIND : 0));
    void* address = module ? dlsym(module, symbol) : nullptr;
    return {address, true, address ? "" : dlerror()};
  }
  return {.failure = fmt::format("there is no {} in {}", file, quote(home.string()))};
}

}  // namespace thaw
