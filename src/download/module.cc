#include "download/module.h"

#include <archive.h>
#include <archive_entry.h>
#include <curl/curl.h>
#include <openssl/evp.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <clocale>
#include <cstdio>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>

namespace {

constexpr int kRetries = 5;
constexpr std::chrono::milliseconds kFirstPause(100);  // Doubles with each retry.
constexpr std::chrono::seconds kLongestPause(120);     // That a server may ask for.
constexpr long kPatienceSeconds = 30;

template <class T, class Result>
auto owned(T* pointer, Result (*release)(T*)) {
  if (!pointer) throw std::runtime_error("out of memory, or the cache cannot be written");
  return std::unique_ptr<T, Result (*)(T*)>(pointer, release);
}

void go_on_unless_stopped(ThawDownload& request) {
  if (request.is_stopped(&request)) throw std::runtime_error("stopped");
}

struct Progress {
  ThawDownload& request;
  bool is_shown;
  curl_off_t latest = 0;
};

int on_progress(void* state, curl_off_t total, curl_off_t done, curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  constexpr int kWidth = 30;
  constexpr curl_off_t kStep = 100'000;
  auto& [request, is_shown, latest] = *static_cast<Progress*>(state);
  if (request.is_stopped(&request)) return 1;
  if (!is_shown || done == latest || (done / kStep == latest / kStep && done != total)) return 0;
  latest = done;
  std::string bar(total > 0 ? kWidth * std::min(done, total) / total : 0, '#');
  bar.resize(kWidth, '.');
  std::fprintf(stderr, "\r[%s] %.1f MB\033[K", bar.c_str(), static_cast<double>(done) / 1e6);
  return 0;
}

struct Failure {
  std::string reason;
  bool may_pass;
};

// libcurl takes any whole reply for a success, but only a 200 holds the file.
std::optional<Failure> failure_of(CURL* curl, CURLcode code, const char* detail, long size) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (code != CURLE_OK && code != CURLE_HTTP_RETURNED_ERROR) {
    return Failure{*detail ? detail : curl_easy_strerror(code),
                   code == CURLE_PARTIAL_FILE || code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR ||
                       code == CURLE_GOT_NOTHING || code == CURLE_OPERATION_TIMEDOUT ||
                       code == CURLE_COULDNT_CONNECT || code == CURLE_HTTP2_STREAM};
  }
  if (status != 200) {
    return Failure{"the server answered with status " + std::to_string(status) + " instead of the file",
                   status >= 500 || status == 202 || status == 408 || status == 429};
  }
  if (size == 0) return Failure{"the server sent an empty file", true};
  return std::nullopt;
}

std::chrono::seconds requested_pause(CURL* curl) {
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
  return std::chrono::seconds(std::max<curl_off_t>(seconds, 0));
}

void fetch(ThawDownload& request, const std::string& path) {
  const auto handle = owned(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  // The system's libcurl may be older than the one that this was built with.
  const auto set = [&](CURLoption option, auto value) {
    if (const CURLcode code = curl_easy_setopt(curl, option, value); code != CURLE_OK)
      throw std::runtime_error(std::string("libcurl 7.85 or later is needed: ") + curl_easy_strerror(code));
  };
  char detail[CURL_ERROR_SIZE] = "";
  Progress progress{request, isatty(STDERR_FILENO) != 0};
  set(CURLOPT_URL, request.url);
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_USERAGENT, "thaw");
  set(CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
  set(CURLOPT_ERRORBUFFER, detail);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, on_progress);
  set(CURLOPT_XFERINFODATA, &progress);

  for (int attempt = 0;; ++attempt) {
    const auto file = owned(std::fopen(path.c_str(), "wbe"), std::fclose);
    set(CURLOPT_WRITEDATA, file.get());
    const CURLcode code = curl_easy_perform(curl);
    if (progress.is_shown) std::fputs("\r\033[K", stderr);
    if (std::fflush(file.get()) != 0)
      throw std::runtime_error("the cache cannot be written; is the disk full?");
    const std::optional<Failure> failure = failure_of(curl, code, detail, std::ftell(file.get()));
    if (!failure) return;
    if (!failure->may_pass) throw std::runtime_error(failure->reason);
    if (attempt == kRetries)
      throw std::runtime_error(failure->reason + ", after " + std::to_string(kRetries) + " retries");
    const std::chrono::seconds pause = requested_pause(curl);
    if (pause > kLongestPause)
      throw std::runtime_error(failure->reason + "; it asks to wait " + std::to_string(pause.count()) + " s");
    for (int64_t naps = std::max<int64_t>(pause / kFirstPause, 1 << attempt); naps > 0; --naps) {
      std::this_thread::sleep_for(kFirstPause);
      go_on_unless_stopped(request);
    }
  }
}

std::string sha256_of(const std::string& path) {
  const auto file = owned(std::fopen(path.c_str(), "rbe"), std::fclose);
  const auto context = owned(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  EVP_DigestInit(context.get(), EVP_sha256());
  unsigned char block[1 << 16];
  while (const size_t count = std::fread(block, 1, sizeof block, file.get()))
    EVP_DigestUpdate(context.get(), block, count);
  unsigned size = 0;
  EVP_DigestFinal(context.get(), block, &size);
  std::string hex;
  for (unsigned i = 0; i < size; ++i)
    hex += {"0123456789abcdef"[block[i] >> 4], "0123456789abcdef"[block[i] & 15]};
  return hex;
}

void check(archive* source, int status) {
  if (status >= ARCHIVE_WARN) return;
  const char* reason = archive_error_string(source);
  throw std::runtime_error(std::string("the archive cannot be unpacked: ") +
                           (reason ? reason : "it is damaged"));
}

// Where a member goes. A model is files and folders, so no link is made, and no path can lead through one.
std::string place_of(const char* member, const std::string& folder) {
  const std::string name = member ? member : "";
  if (name.empty() || name.starts_with('/') || ("/" + name + "/").find("/../") != std::string::npos) {
    throw std::runtime_error("the archive's member \"" + name + "\" would land outside its folder");
  }
  return folder + "/" + name;
}

void expect_room(const std::string& folder, la_int64_t bytes) {
  struct statvfs disk{};
  if (statvfs(folder.c_str(), &disk) == 0 && bytes > 0 &&
      static_cast<uint64_t>(bytes) / disk.f_frsize > disk.f_bavail) {
    throw std::runtime_error("the archive unpacks to more than the disk has room for");
  }
}

// libarchive spells names as the thread's locale does, and the default one has no accents.
class Utf8Names {
 public:
  Utf8Names() = default;
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;
  ~Utf8Names() {
    uselocale(previous_);
    if (utf8_) freelocale(utf8_);
  }

 private:
  locale_t utf8_ = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  locale_t previous_ = uselocale(utf8_);
};

// False if the file is no archive.
bool unpack(ThawDownload& request, const std::string& path, const std::string& folder) {
  const Utf8Names names;
  const auto reader = owned(archive_read_new(), archive_read_free);
  archive* source = reader.get();
  for (auto support :
       {archive_read_support_filter_gzip, archive_read_support_filter_bzip2, archive_read_support_filter_xz,
        archive_read_support_format_tar, archive_read_support_format_zip}) {
    support(source);
  }
  if (archive_read_open_filename(source, path.c_str(), 1 << 16) != ARCHIVE_OK) return false;
  archive_entry* entry = nullptr;
  for (int status; (status = archive_read_next_header(source, &entry)) != ARCHIVE_EOF;) {
    check(source, status);
    go_on_unless_stopped(request);
    const std::string place = place_of(archive_entry_pathname(entry), folder);
    const bool is_folder = archive_entry_filetype(entry) == AE_IFDIR;
    if (const char* twin = archive_entry_hardlink(entry)) {
      archive_entry_set_hardlink(entry, place_of(twin, folder).c_str());
    } else if (!is_folder && archive_entry_filetype(entry) != AE_IFREG) {
      continue;
    }
    expect_room(folder, archive_entry_size(entry));
    archive_entry_set_pathname(entry, place.c_str());
    archive_entry_set_perm(entry, is_folder ? 0755 : 0644);
    const int unpacked = archive_read_extract(
        source, entry, ARCHIVE_EXTRACT_SECURE_SYMLINKS | ARCHIVE_EXTRACT_SECURE_NODOTDOT);
    // Here a failed write is only a warning.
    check(source, unpacked == ARCHIVE_OK ? ARCHIVE_OK : ARCHIVE_FAILED);
  }
  return true;
}

bool is_named_as_archive(std::string_view name) {
  for (const char* ending : {".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip"}) {
    if (name.ends_with(ending)) return true;
  }
  return false;
}

}  // namespace

bool thaw_download_v2(ThawDownload* request) {
  try {
    const std::string folder = request->folder, file = folder + "/.thaw-download";
    fetch(*request, file);
    if (const std::string sum = *request->sha256 ? sha256_of(file) : ""; sum != request->sha256) {
      throw std::runtime_error("its sha256 is " + sum + ", not " + request->sha256);
    }
    if (unpack(*request, file, folder)) {
      unlink(file.c_str());
    } else if (is_named_as_archive(request->file_name)) {
      // Such as a page that asks for a login. It must not stay in the cache.
      throw std::runtime_error("what the server sent is not an archive");
    } else if (std::rename(file.c_str(), (folder + "/" + request->file_name).c_str()) != 0) {
      throw std::runtime_error("the cache cannot be written");
    }
    return true;
  } catch (const std::exception& error) {
    std::snprintf(request->error, sizeof request->error, "%s", error.what());
    return false;
  }
}
