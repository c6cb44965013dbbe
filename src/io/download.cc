#include "io/download.h"

#include <farmhash.h>

#include <exception>
#include <filesystem>

#include "base/error.h"
#include "base/module.h"
#include "base/stop.h"
#include "base/text.h"
#include "download/module.h"
#include "io/atomic_folder.h"

namespace thaw::io {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModule = "libthaw_download.so";

std::string file_name_in(const std::string& url) {
  const std::string path = url.substr(0, url.find_first_of("?#"));
  const std::string name = path.substr(path.rfind('/') + 1);
  return name.empty() || name == "." || name == ".." ? "download" : name;
}

std::string folder_for(const Download& source, const std::string& cache) {
  const std::string key = source.url + "\n" + source.sha256;
  const util::uint128_t hash = util::Fingerprint128(key.data(), key.size());
  return fmt::format("{}/downloads/{:016x}{:016x}-{}", cache, util::Uint128High64(hash),
                     util::Uint128Low64(hash), file_name_in(source.url).substr(0, 100));
}

decltype(&thaw_download_v2) downloader(const std::string& url) {
  const ModuleEntry entry = load_module(kModule, "thaw_download_v2");
  if (!entry.address) {
    fail(
        "cannot download {}: {}\nfetch it yourself and give its path. Only the .deb and a build from source "
        "have "
        "{}, which needs libcurl and libarchive",
        quote(url), entry.failure, kModule);
  }
  return reinterpret_cast<decltype(&thaw_download_v2)>(entry.address);
}

// What stops a download cannot be thrown through libcurl, so it waits here.
struct Request : ThawDownload {
  static bool poll(ThawDownload* request) {
    std::exception_ptr& stop = static_cast<Request*>(request)->stop;
    try {
      if (!stop) poll_stop();
    } catch (...) {
      stop = std::current_exception();
    }
    return stop != nullptr;
  }

  std::exception_ptr stop;
};

}  // namespace

bool is_downloaded(const Download& source, const std::string& cache) {
  return fs::exists(folder_for(source, cache));
}

std::string download(const Download& source, const std::string& cache) {
  std::string folder = folder_for(source, cache);
  if (is_downloaded(source, cache)) return folder;
  AtomicFolder target(folder);
  const std::string file_name = file_name_in(source.url);
  Request request{{source.url.c_str(), source.sha256.c_str(), file_name.c_str(),
                   target.temporary_path().c_str(), Request::poll}};
  const bool is_done = downloader(source.url)(&request);
  if (request.stop) std::rethrow_exception(request.stop);
  if (!is_done) fail("cannot download {}: {}", quote(source.url), printable(request.error));
  if (!is_downloaded(source, cache)) target.commit();  // Another process may have been quicker.
  return folder;
}

}  // namespace thaw::io
