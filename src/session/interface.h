#pragma once

// How a model is called: its signature, and the names by which users know its tensors.

#include <mutex>
#include <string>
#include <vector>

#include "frontends/tensorflow/import/importer.h"
#include "thaw/model.h"

namespace thaw::session {

tf::ModelFile read_file(const std::string& path, const LoadOptions& options);

// With no key, serving_default or else the first. Null if the model has none.
const tf::Signature* choose_signature(const tf::ModelFile& file, const std::string& key);

TensorSpec spec_of(const tf::TensorInfo& info);

// Thread-safe. The file and the index must outlive it.
class Interface {
 public:
  Interface(const tf::ModelFile& file, const tf::NodeIndex& index, const std::string& signature);

  const tf::ModelFile& file() const { return file_; }

  // Null if the model has none.
  const tf::Signature* signature() const { return signature_; }

  // A signature may use one key for an input and an output, so these differ in which they try first.
  tf::Endpoint find_feed(const std::string& name) const;
  tf::Endpoint find_fetch(const std::string& name) const;

  const std::vector<std::string>& default_fetches() const;
  const std::vector<TensorSpec>& inputs() const;
  const std::vector<TensorSpec>& outputs() const;
  TensorSpec describe(const std::string& name) const;

  // The placeholders that the fetches need, under their keys in the signature if they have any.
  std::vector<TensorSpec> inputs_for(const std::vector<std::string>& fetches) const;

  // A request that feeds the inputs that are not optional, with their declared types.
  tf::Request request_for(const std::vector<TensorSpec>& inputs,
                          const std::vector<std::string>& fetches) const;

  // The fetches' specifications, with the types that an analysis of them has found.
  std::vector<TensorSpec> outputs_of(const std::vector<std::string>& fetches,
                                     const tf::Analysis& analysis) const;

  // What a value must be like to be fed. Only a placeholder has a say in the shape.
  TensorSpec requirement_for(const std::string& name) const;

  // Adds the fetches, the signature's keys, and its defaults for the inputs that are not among the feeds.
  // Throws if it fetches the outputs of a signature that was only the first of several alike.
  void complete(tf::Request& request, const std::vector<std::string>& fetches) const;

 private:
  tf::Endpoint find(const std::string& name, bool is_feed) const;
  const tf::TensorInfo* find_key(const std::string& name, bool is_feed) const;
  [[noreturn]] void refuse(const std::string& name) const;
  TensorSpec declared(const std::string& name, bool is_feed) const;
  tf::Analysis try_analysis(const std::vector<std::string>& fetches) const;

  const tf::ModelFile& file_;
  const tf::NodeIndex& index_;
  const tf::Signature* signature_;
  std::vector<std::string> rivals_;  // Signatures that the user may mean just as well, having named none.

  // Found on first use, since most callers name their tensors.
  mutable std::once_flag fetches_once_, inputs_once_, outputs_once_;
  mutable std::vector<std::string> default_fetches_;
  mutable std::vector<TensorSpec> inputs_;
  mutable std::vector<TensorSpec> outputs_;
};

}  // namespace thaw::session
