#include "tools/serve/status.h"

#include <algorithm>

#include "base/text.h"

namespace thaw::serve {
namespace {

// gRPC's clients drop a call whose metadata is much longer.
constexpr size_t kLongestMessage = 1024;

struct CodeFacts {
  Code code;
  std::string_view name;
  int http_status;
};

constexpr CodeFacts kCodes[] = {
    {Code::Ok, "OK", 200},
    {Code::Cancelled, "CANCELLED", 499},
    {Code::InvalidArgument, "INVALID_ARGUMENT", 400},
    {Code::DeadlineExceeded, "DEADLINE_EXCEEDED", 504},
    {Code::NotFound, "NOT_FOUND", 404},
    {Code::PermissionDenied, "PERMISSION_DENIED", 403},
    {Code::ResourceExhausted, "RESOURCE_EXHAUSTED", 429},
    {Code::FailedPrecondition, "FAILED_PRECONDITION", 400},
    {Code::Unimplemented, "UNIMPLEMENTED", 501},
    {Code::Internal, "INTERNAL", 500},
    {Code::Unavailable, "UNAVAILABLE", 503},
};

const CodeFacts& facts_of(Code code) { return *std::ranges::find(kCodes, code, &CodeFacts::code); }

Code code_of(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::BadInput: return Code::InvalidArgument;
    case Error::Kind::Unsupported:
    case Error::Kind::NeedsStatic: return Code::Unimplemented;
    case Error::Kind::Stopped: return Code::DeadlineExceeded;
    case Error::Kind::Device: break;
  }
  return Code::Internal;
}

// Further lines advise a user of the command line.
Status with_cause(Code code, std::string_view text) {
  return {code, printable(text.substr(0, std::min(text.find('\n'), kLongestMessage)))};
}

}  // namespace

std::string_view name_of(Code code) { return facts_of(code).name; }
int http_status_of(Code code) { return facts_of(code).http_status; }

Status status_of(FunctionRef<void()> work) {
  try {
    work();
    return {};
  } catch (const Refusal& refusal) {
    return with_cause(refusal.code, refusal.what());
  } catch (const Error& error) {
    return with_cause(code_of(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return {Code::ResourceExhausted, "there is not enough memory"};
  } catch (const std::exception& error) {
    return with_cause(Code::Internal, error.what());
  }
}

}  // namespace thaw::serve
