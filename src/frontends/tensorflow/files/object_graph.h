#pragma once

// The Python objects that a TF2 model was saved from, and the tensors of its graph that stand for them.
// Each object is a SavedObject message, and its id is its position. The root is the first.

#include <map>

#include "frontends/tensorflow/files/model_file.h"

namespace thaw::tf {

using Objects = std::vector<std::string_view>;
using Traces = std::map<std::string, std::string_view, std::less<>>;  // SavedConcreteFunction, by name.
using Captures = std::map<int64_t, std::string>;                      // Tensors of the graph, by object.

struct ObjectGraph {
  Objects objects;  // None unless the model is TF2's.
  Traces traces;    // Of the functions that the graph has.
};

ObjectGraph read_object_graph(std::string_view meta_graph, const GraphDef& graph);

// By the names of their attributes. Throws if there is no such object.
std::map<std::string, int64_t> children_of(const Objects& objects, int64_t id);

// Those that are the function's last arguments.
std::vector<int64_t> captured_objects(std::string_view trace);

// The object that each key of the model's checkpoint belongs to.
std::map<std::string, int64_t> objects_by_key(const Objects& objects, const ModelFile& model);

Captures find_captures(const Objects& objects, const Traces& traces, const ModelFile& model);

// The function in the node's attribute "f", or else nothing.
std::string callee_of(const NodeDef& node);

}  // namespace thaw::tf
