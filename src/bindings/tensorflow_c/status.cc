#include "bindings/tensorflow_c/status.h"

namespace thaw::tensorflow_c {
namespace {

TF_Code code_of(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::BadInput: return TF_INVALID_ARGUMENT;
    case Error::Kind::Unsupported:
    case Error::Kind::NeedsStatic: return TF_UNIMPLEMENTED;
    case Error::Kind::Stopped: return TF_DEADLINE_EXCEEDED;
    case Error::Kind::Device: return TF_UNAVAILABLE;
  }
  return TF_UNKNOWN;
}

}  // namespace

std::string cause_of(const Error& error) {
  const std::string_view text = error.what();
  return std::string(text.substr(0, text.find('\n')));
}

void report_exception(TF_Status& status) {
  try {
    throw;
  } catch (const Refusal& refusal) {
    status = {refusal.code, refusal.message};
  } catch (const Error& error) {
    status = {code_of(error.kind()), cause_of(error)};
  } catch (const std::bad_alloc&) {
    status = {TF_RESOURCE_EXHAUSTED, "out of memory"};
  } catch (const std::exception& error) {
    status = {TF_INTERNAL, error.what()};
  }
}

}  // namespace thaw::tensorflow_c

TF_Status* TF_NewStatus() { return new TF_Status; }
void TF_DeleteStatus(TF_Status* status) { delete status; }

void TF_SetStatus(TF_Status* status, TF_Code code, const char* message) {
  status->code = code;
  status->message = code == TF_OK ? "" : message;
}

TF_Code TF_GetCode(const TF_Status* status) { return status->code; }
const char* TF_Message(const TF_Status* status) { return status->message.c_str(); }
