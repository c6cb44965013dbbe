#pragma once

// What a file format provides, so that its models can be run, inspected, converted and checked. Its op names
// go no further than this. A format that declares its tensors need only derive from DeclaredModel.

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/trace.h"
#include "thaw/model.h"

namespace thaw {
struct Report;     // report.h
struct Selection;  // excerpt.h
}  // namespace thaw

namespace thaw::frontend {

class Excerpt;  // excerpt.h
class Wiring;   // wiring.h

// How much of a call's feeds a graph takes for granted. Each level includes those before it.
enum class Specialization : uint8_t {
  Declared,   // Dtypes, ranks, declared sizes, and one or two flags such as is_training.
  UnitSizes,  // Which of the other sizes are 1. The rest may be guessed at.
  Shapes,
  SmallIntegers,
  Everything,  // The last resort, as when a rank depends on the contents of a file.
};

struct Feed {
  std::string name;
  ir::Type type;
  Tensor value;  // If this is defined, the graph holds it and has no parameter for it.
};

struct Request {
  std::vector<Feed> feeds;
  std::vector<std::string> fetches;
  ir::Folding folding;

  // Whether to assume the usual case where a feed's unknown size matters, and not to ask for it. A run in
  // which the assumption is false must fail. Sizes that depend on data are always treated so.
  bool may_guess = false;
};

struct Lowered {
  ir::GraphPtr graph;           // From the feeds that have no value to the fetches that have one.
  std::vector<bool> has_value;  // For each fetch. An initialiser, say, is run only for its effects.
  bool writes_state = false;    // Variables or tables.
};

// The request cannot be lowered as it stands.
struct Needs {
  Specialization most;  // To know more of the feeds than this would not help.
  Error otherwise;
};

using Lowering = std::variant<Lowered, Needs>;

// One way to call a model: a signature, or a graph's evident inputs and results. It decides what names mean.
// All but lower() are thread-safe, and throw with suggestions for a name that is unknown.
class EntryPoint {
 public:
  virtual ~EntryPoint() = default;

  virtual const std::vector<TensorSpec>& inputs() const = 0;
  virtual const std::vector<TensorSpec>& outputs() const = 0;
  virtual const std::vector<std::string>& default_fetches() const = 0;  // Cheaper than outputs().

  // The inputs' names in the order of the saved function's arguments, or none if the file does not show it.
  virtual std::vector<std::string> argument_order() const = 0;

  virtual TensorSpec describe(const std::string& name) const = 0;

  // What a value must be like to be fed. Two names for one tensor give the same `tensor`.
  virtual TensorSpec requirement_for(const std::string& name) const = 0;

  // "0..255", "0..1" or "-1..1" if the file says which pixels this input takes, and otherwise nothing.
  virtual std::string recorded_pixel_range(const std::string& input) const = 0;

  // The names of this output's classes, a line for each, if the file holds them.
  virtual std::string recorded_labels(const std::string& /*output*/) const { return ""; }

  // One at a time, among all of a model's entry points.
  virtual Lowering lower(const Request& request) = 0;
};

// The files that decide a model's answers.
struct Files {
  std::vector<std::string> paths;  // The first holds the graph.
  std::string checkpoint;          // The weights' file or prefix, if they are apart.
  std::vector<std::string> tags;   // Of the graph in use, where a file holds several.
  std::string oracle;              // The peer that defines the right answers for this format, or empty.
};

// How to copy a model into a new folder. Places are relative to that.
struct CopyPlan {
  struct Part {
    std::string source;
    std::string place;
  };

  std::vector<Part> parts;  // The first is the one to load.
  std::string checkpoint;   // To load it with.
};

// A loaded model. It holds the variables and tables, which the graphs of all its entry points share.
class Frontend {
 public:
  virtual ~Frontend() = default;

  virtual std::vector<Signature> signatures() const = 0;

  // With no key, the default. Thread-safe. The result must not outlive the front end.
  virtual std::unique_ptr<EntryPoint> open(const std::string& signature) = 0;

  // Restores the variables and runs the initialisers. Called once, before anything is lowered.
  virtual void initialize() = 0;

  // Changes when the graphs lowered so far must not run again, as when a variable that they hold as a
  // constant gets a writer.
  virtual int generation() const = 0;

  virtual Files files() const = 0;
  virtual CopyPlan copy_plan() const = 0;

  // Throws if any has been changed, replaced or removed since the load.
  virtual void expect_unchanged_files() const = 0;

  // Reads now what would be read on first use, so that later changes to the files cannot matter. Throws if
  // any is missing or damaged. Call it after initialize(), and before anything is lowered.
  virtual void read_all_weights() {}

  // Whether the format's own engine leaves it to the ops to refuse a feed of another shape than is declared.
  virtual bool tolerates_other_shapes() const { return false; }

  // The rest is for a model that is not initialised, and runs nothing of it.

  // With no outputs, about the signature's. Throws only if a name is unknown.
  virtual Report report(const std::string& signature, const std::vector<std::string>& outputs) = 0;

  // The graph from the declared inputs to those outputs, to look at and not to run. Throws for a blocker.
  virtual ir::GraphPtr preview(const std::string& signature, const std::vector<std::string>& outputs) = 0;

  // `constants` are inputs that get their value now.
  virtual std::unique_ptr<Excerpt> excerpt(const Selection& selection, const NamedTensors& constants) = 0;

  // In enough detail to hold these tensors. The result must not outlive the front end.
  virtual std::unique_ptr<Wiring> wiring(const std::string& signature,
                                         const std::vector<std::string>& tensors) = 0;
};

}  // namespace thaw::frontend
