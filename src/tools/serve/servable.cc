#include "tools/serve/servable.h"

#include <ranges>

#include "base/stop.h"
#include "base/text.h"
#include "session/open.h"

namespace thaw::serve {
namespace {

template <class Names>
std::string listing(Names&& names) {
  std::vector<std::string> quoted;
  for (const std::string& name : names) quoted.push_back(quote(name));
  return quoted.empty() ? "none" : join(quoted, ", ");
}

std::string listing_of(const std::vector<TensorSpec>& tensors) {
  return listing(tensors | std::views::transform(&TensorSpec::name));
}

}  // namespace

size_t bytes_in(const NamedTensors& tensors) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    bytes += tensor.byte_size();
    if (tensor.dtype() != DType::String) continue;
    for (const std::string& text : tensor.values<std::string>()) bytes += text.size();
  }
  return bytes;
}

const TensorSpec* find_input(const Signature& signature, std::string_view key) {
  auto found = std::ranges::find(signature.inputs, key, &TensorSpec::name);
  if (found == signature.inputs.end())
    found = std::ranges::find(signature.inputs, std::string(key) + ":0", &TensorSpec::name);
  return found == signature.inputs.end() ? nullptr : &*found;
}

const TensorSpec& input_of(const Signature& signature, std::string_view key) {
  const TensorSpec* input = find_input(signature, key);
  if (!input)
    fail("the signature has no input {}; its inputs are {}", quote(key), listing_of(signature.inputs));
  return *input;
}

Servable::Servable(std::string name, int64_t version, const std::string& path, const LoadOptions& options)
    : name(std::move(name)),
      version(version),
      session_(session::open_model(path, options), options, session::FeedShapes::Computable) {
  session_.read_all_weights();
  for (Signature& signature : session_.frontend().signatures()) signatures_.emplace(signature.key, signature);
  has_own_default_ =
      options.signature.empty() && (signatures_.contains(kDefaultSignature) ||
                                    (signatures_.size() > 1 && !signatures_.contains("__call__")));
  if (!has_own_default_) {
    const frontend::EntryPoint& evident = session_.entry_point("");
    if (evident.outputs().empty())
      fail("{} has no evident results\nname them with `thaw freeze -o`, and serve what that writes",
           quote(path));
    signatures_[kDefaultSignature] = {kDefaultSignature, "", evident.inputs(), evident.outputs()};
  }
  for (auto& [key, signature] : signatures_) {
    if (signature.method.empty()) signature.method = "tensorflow/serving/predict";
    knowledge_[&signature];
  }
}

const Signature& Servable::signature(std::string_view key, Code if_absent) const {
  if (key.empty()) key = kDefaultSignature;
  const auto found = signatures_.find(key);
  if (found == signatures_.end())
    refuse(if_absent, "the model has no signature {}; it has {}", quote(key),
           listing(std::views::keys(signatures_)));
  return found->second;
}

std::string Servable::session_key(const Signature& signature) const {
  return !has_own_default_ && signature.key == kDefaultSignature ? "" : signature.key;
}

const std::vector<TensorSpec>& Servable::declared_inputs(const Signature& signature) {
  return session_.entry_point(session_key(signature)).inputs();
}

// A session would compute any tensor of the graph, but a client may have only the signature's.
void Servable::expect_complete(const Query& query) const {
  const Signature& signature = *query.signature;
  for (const TensorSpec& input : signature.inputs) {
    if (!input.optional && !query.feeds.contains(input.name))
      fail("the request lacks the input {}; the signature's inputs are {}", quote(input.name),
           listing_of(signature.inputs));
  }
  for (const std::string& output : query.outputs) {
    if (std::ranges::count(signature.outputs, output, &TensorSpec::name) == 0)
      fail("the signature has no output {}; its outputs are {}", quote(output),
           listing_of(signature.outputs));
    if (std::ranges::count(query.outputs, output) > 1)
      fail("the output {} is asked for twice", quote(output));
  }
}

NamedTensors Servable::run(const Query& query, const StopCondition& stop) {
  expect_complete(query);
  NamedTensors results;
  try {
    run_stoppably(stop, [&] {
      results = session_.run(query.feeds, query.outputs, {.signature = session_key(*query.signature)});
    });
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::Stopped) throw;
    // The op that objects may lie far from the cause.
    for (const TensorSpec& input : declared_inputs(*query.signature)) {
      const auto feed = query.feeds.find(input.name);
      if (feed == query.feeds.end() || session::fits(input, feed->second.shape())) continue;
      fail("input {} has shape {}, but the model takes {}", quote(input.name),
           to_string(feed->second.shape()), to_string(*input.shape));
    }
    throw;
  }
  return results;
}

std::optional<NamedTensors> Servable::run_read_only(const Query& query, const StopCondition& stop) {
  expect_complete(query);
  std::optional<NamedTensors> results;
  run_stoppably(stop, [&] {
    results = session_.run_read_only(query.feeds, query.outputs, session_key(*query.signature));
  });
  return results;
}

bool Servable::has_independent_rows(const Signature& signature) {
  Knowledge& known = knowledge_.at(&signature);
  std::call_once(known.proving,
                 [&] { known.has_independent_rows = session_.has_independent_rows(session_key(signature)); });
  return known.has_independent_rows;
}

}  // namespace thaw::serve
