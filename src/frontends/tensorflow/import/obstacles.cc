#include "frontends/tensorflow/import/obstacles.h"

#include <set>
#include <unordered_set>

#include "base/error.h"
#include "frontends/tensorflow/import/foreign_models.h"

namespace thaw::tf {
namespace {

constexpr size_t kMaxListedFeeds = 10;

// A line for each kind.
std::string describe_foreign_models(const std::vector<std::string>& ops) {
  std::string lines;
  for (const std::string& op : ops) {
    const std::string line = describe_foreign_model(op);
    if (lines.find(line) == std::string::npos) lines += line;
  }
  return lines;
}

Error explain_unknown_ops(const std::vector<Cause>& causes, const std::string& target) {
  std::vector<std::string> ops;
  std::map<std::string, std::vector<std::string>> places;
  for (const Cause& cause : causes) {
    if (cause.kind != Cause::Kind::UnknownOp) continue;
    if (!places.contains(cause.node->op)) ops.push_back(cause.node->op);
    places[cause.node->op].push_back(cause.node->name);
  }
  std::string list;
  for (const std::string& op : ops) {
    const std::string quoted = quote(op);
    list += fmt::format("{}{} {}", list.empty() ? "" : ", ", quoted.substr(1, quoted.size() - 2),
                        describe_places(places[op]));
  }
  return {
      Error::Kind::Unsupported,
      fmt::format(
          "{} op{} on the path to {} {} not supported: {}{}\n"
          "fetch an earlier tensor with -o, feed a later one with -i, or load a plug-in with --op-library",
          ops.size(), ops.size() == 1 ? "" : "s", quote(target), ops.size() == 1 ? "is" : "are", list,
          describe_foreign_models(ops))};
}

std::string alias_of(const std::string& tensor, const Aliases& aliases) {
  return aliases.contains(tensor) ? aliases.at(tensor) : tensor;
}

Error explain_missing_feeds(const std::vector<Cause>& causes, const std::string& target,
                            const Aliases& aliases) {
  std::vector<std::string> names;
  for (const Cause& cause : causes) {
    if (cause.kind == Cause::Kind::MissingFeed) names.push_back(alias_of(cause.node->name + ":0", aliases));
  }
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), kMaxListedFeeds); ++i)
    list += (i ? ", " : "") + quote(names[i]);
  if (names.size() > kMaxListedFeeds) list += fmt::format(" and {} more", names.size() - kMaxListedFeeds);
  return {Error::Kind::BadInput,
          fmt::format("{} needs a value for input{} {}\nfeed {} with -i NAME=VALUE", quote(target),
                      names.size() == 1 ? "" : "s", list, names.size() == 1 ? "it" : "each")};
}

}  // namespace

Obstacle Obstacles::add(Cause cause) {
  const Obstacle added{static_cast<int>(entries_.size())};
  const bool is_bad_input = cause.error && cause.error->kind() == Error::Kind::BadInput;
  entries_.push_back({std::move(cause), {}, is_bad_input ? added : Obstacle()});
  return added;
}

Obstacle Obstacles::add(const Error& error, const NodeDef& node, const std::string& input_types) {
  return add({Cause::Kind::Failure, &node, error.at_node(node.name, node.op, input_types)});
}

Obstacle Obstacles::combine(Obstacle a, Obstacle b) {
  if (!a || a == b) return b;
  if (!b) return a;
  entries_.push_back({{}, {a, b}, entries_[b.id].bad_input ? entries_[a.id].bad_input : Obstacle()});
  return {static_cast<int>(entries_.size()) - 1};
}

const Error* Obstacles::bad_input(Obstacle obstacle) const {
  const Obstacle first = entries_[obstacle.id].bad_input;
  return first ? &*entries_[first.id].cause->error : nullptr;
}

std::vector<Cause> Obstacles::causes(Obstacle obstacle) const {
  std::set<int> reached;
  for (std::vector<Obstacle> stack = {obstacle}; !stack.empty();) {
    const Obstacle next = stack.back();
    stack.pop_back();
    if (!next || !reached.insert(next.id).second) continue;
    for (const Obstacle part : entries_[next.id].parts) stack.push_back(part);
  }
  std::vector<Cause> result;
  std::unordered_set<const NodeDef*> nodes;
  for (const int id : reached) {
    const std::optional<Cause>& cause = entries_[id].cause;
    if (cause && nodes.insert(cause->node).second) result.push_back(*cause);
  }
  return result;
}

Error explain(const std::vector<Cause>& causes, const std::string& target, const Aliases& aliases) {
  const auto any = [&](Cause::Kind kind) {
    return std::ranges::any_of(causes, [&](const Cause& cause) { return cause.kind == kind; });
  };
  if (any(Cause::Kind::UnknownOp)) return explain_unknown_ops(causes, alias_of(target, aliases));
  if (any(Cause::Kind::MissingFeed)) return explain_missing_feeds(causes, alias_of(target, aliases), aliases);
  return *causes.at(0).error;
}

}  // namespace thaw::tf
