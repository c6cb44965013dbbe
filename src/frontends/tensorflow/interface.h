#pragma once

// How a model is called: its signature, and the names by which users know its tensors.

#include <mutex>
#include <string>
#include <vector>

#include "frontends/tensorflow/import/importer.h"
#include "thaw/model.h"

namespace thaw::tf {

ModelFile load_file(const std::string& path, const LoadOptions& options);

// With no key, serving_default or else the first. Null if the model has none.
const Signature* choose_signature(const ModelFile& file, const std::string& key);

TensorSpec spec_of(const TensorInfo& info);

std::vector<thaw::Signature> signatures_of(const ModelFile& file);

// Whether the name is a path of calls, which leads to a tensor only once those are inlined.
bool is_inside_call(const NodeIndex& index, const std::string& name);

// A model that Thaw trains on pixels passes its input through a node with this name, followed by the range.
inline constexpr std::string_view kPixelRangeNode = "thaw/pixels/";

// That range, or nothing.
std::string recorded_pixel_range(const NodeIndex& index, Endpoint input);

// An output whose classes have names waits for a constant whose name starts so, and that holds one on each
// line.
inline constexpr std::string_view kLabelsNode = "thaw/labels";

// An input's labels are the headings of its columns. They are those of an Identity of this name that reads
// it.
inline constexpr std::string_view kColumnsNode = "thaw/columns";

// Those lines, or nothing.
std::string recorded_labels(const NodeIndex& index, Endpoint output);

// Thread-safe. The file and the index must outlive it.
class Interface {
 public:
  Interface(const ModelFile& file, const NodeIndex& index, const std::string& signature);

  const ModelFile& file() const { return file_; }

  // Null if the model has none.
  const Signature* signature() const { return signature_; }

  // A signature may use one key for an input and an output, so these differ in which they try first.
  Endpoint find_feed(const std::string& name) const;
  Endpoint find_fetch(const std::string& name) const;

  const std::vector<std::string>& default_fetches() const;
  const std::vector<TensorSpec>& inputs() const;
  const std::vector<TensorSpec>& outputs() const;
  TensorSpec describe(const std::string& name) const;

  // The placeholders and the ends of input pipelines that the fetches need, under their keys in the signature
  // if they have any.
  std::vector<TensorSpec> inputs_for(const std::vector<std::string>& fetches) const;

  // A request that feeds the inputs that are not optional, with their declared types.
  Request request_for(const std::vector<TensorSpec>& inputs, const std::vector<std::string>& fetches) const;

  // The fetches' specifications, with the types that an analysis of them has found.
  std::vector<TensorSpec> outputs_of(const std::vector<std::string>& fetches, const Analysis& analysis) const;

  // What a value must be like to be fed. Only a placeholder has a say in the shape.
  TensorSpec requirement_for(const std::string& name) const;

  // Adds the fetches, the signature's keys, and its defaults for the inputs that are not among the feeds.
  // Throws if it fetches the outputs of a signature that was only the first of several alike.
  void complete(Request& request, const std::vector<std::string>& fetches) const;

 private:
  Endpoint find(const std::string& name, bool is_feed) const;
  const TensorInfo* find_key(const std::string& name, bool is_feed) const;
  [[noreturn]] void refuse(const std::string& name) const;
  TensorSpec declared(const std::string& name, bool is_feed) const;
  Analysis try_analysis(const std::vector<std::string>& fetches) const;

  const ModelFile& file_;
  const NodeIndex& index_;
  const Signature* signature_;
  std::vector<std::string> rivals_;  // Signatures that the user may mean just as well, having named none.

  // Found on first use, since most callers name their tensors.
  mutable std::once_flag fetches_once_, inputs_once_, outputs_once_;
  mutable std::vector<std::string> default_fetches_;
  mutable std::vector<TensorSpec> inputs_;
  mutable std::vector<TensorSpec> outputs_;
};

}  // namespace thaw::tf
