#include "session/program_cache.h"

#include <cstring>

#include "base/error.h"
#include "base/stop.h"
#include "passes/passes.h"

namespace thaw::session {
namespace {

// Each may hold its own copy of the weights that were folded or packed for it.
constexpr size_t kMaxPrograms = 16;

// As many elements as a shape, a list of axes or a table of paddings has.
constexpr int64_t kMaxSmallSize = 32;

// Fixing a flag removes the training branches, which lets layers fuse. Each one doubles the programs.
constexpr int kMaxFlags = 2;

bool fits(const Shape& declared, const Shape& shape) {
  return std::ranges::equal(declared, shape, [](int64_t a, int64_t b) { return a == kUnknown || a == b; });
}

bool have_equal_elements(const Tensor& a, const Tensor& b) {
  if (a.dtype() == DType::String) return std::ranges::equal(a.values<std::string>(), b.values<std::string>());
  return a.size() == 0 || std::memcmp(a.bytes(), b.bytes(), a.byte_size()) == 0;
}

bool has_names(const Compiled& compiled, const NamedTensors& feeds, const std::vector<std::string>& fetches) {
  return compiled.fetches == fetches && std::ranges::equal(compiled.feeds, feeds, {}, &Compiled::Feed::name,
                                                           &NamedTensors::value_type::first);
}

bool serves(const Compiled::Feed& feed, const Tensor& value) {
  return value.defined() && feed.type.dtype == value.dtype() && fits(feed.type.shape, value.shape()) &&
         (!feed.value.defined() || have_equal_elements(feed.value, value));
}

bool is_flag(const Tensor& value) { return value.dtype() == DType::Bool && value.rank() == 0; }

void validate(const TensorSpec& spec, const Tensor& value) {
  if (!value.defined() || value.dtype() == DType::List) fail("input {} is given no tensor", quote(spec.name));
  if (spec.dtype && *spec.dtype != value.dtype()) {
    fail("input {} has dtype {}, but the model takes {}", quote(spec.name), name_of(value.dtype()),
         name_of(*spec.dtype));
  }
  if (spec.shape && !fits(*spec.shape, value.shape())) {
    fail("input {} has shape {}, but the model takes {}", quote(spec.name), to_string(value.shape()),
         to_string(*spec.shape));
  }
}

// Takes for granted what the level does, and returns whether that is more than before.
bool specialize(std::vector<Compiled::Feed>& assumed, const NamedTensors& feeds, Specialization level) {
  const auto flag_count = std::ranges::count_if(feeds, is_flag, &NamedTensors::value_type::second);
  bool has_changed = false;
  for (Compiled::Feed& feed : assumed) {
    const Tensor& value = feeds.at(feed.name);
    if (level >= Specialization::Shapes)
      has_changed |= std::exchange(feed.type.shape, value.shape()) != value.shape();
    const bool is_small =
        (is_integer(value.dtype()) || value.dtype() == DType::Bool) && value.size() <= kMaxSmallSize;
    const bool is_fixed = (is_flag(value) && flag_count <= kMaxFlags) ||
                          (is_small && level >= Specialization::SmallIntegers) ||
                          level == Specialization::Everything;
    if (is_fixed && !feed.value.defined()) {
      feed.value = value.clone();
      has_changed = true;
    }
  }
  return has_changed;
}

}  // namespace

std::shared_ptr<const Compiled> ProgramCache::get(const NamedTensors& feeds,
                                                  const std::vector<std::string>& fetches,
                                                  Specialization least) {
  if (auto found = find(feeds, fetches, least)) return found;
  const auto importing = lock_stoppably(import_mutex_);
  if (auto found = find(feeds, fetches, least)) return found;

  auto compiled = compile(feeds, fetches, least);
  const std::lock_guard lock(mutex_);
  // A program for one exact input is unlikely to serve again, and must not crowd out the others.
  std::erase_if(entries_, [](const auto& entry) { return entry->level == Specialization::Everything; });
  entries_.push_front(compiled);
  if (entries_.size() > kMaxPrograms) entries_.pop_back();
  return compiled;
}

std::shared_ptr<const Compiled> ProgramCache::find(const NamedTensors& feeds,
                                                   const std::vector<std::string>& fetches,
                                                   Specialization least) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(entries_, [&](const auto& entry) {
    return entry->level >= least && has_names(*entry, feeds, fetches) &&
           std::ranges::equal(entry->feeds, feeds, serves, {}, &NamedTensors::value_type::second);
  });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return entries_.front();
}

std::shared_ptr<const Compiled> ProgramCache::compile(const NamedTensors& feeds,
                                                      const std::vector<std::string>& fetches,
                                                      Specialization least) {
  Compiled compiled{.fetches = fetches, .level = least};
  tf::Request request;
  for (const auto& [name, value] : feeds) {
    const TensorSpec spec = interface_.requirement_for(name);
    validate(spec, value);
    const tf::Endpoint endpoint = interface_.find_feed(name);
    const auto twin = std::ranges::find(request.feeds, endpoint, &tf::Feed::endpoint);
    if (twin != request.feeds.end()) {
      fail("{} and {} are one tensor\nfeed it once", quote(compiled.feeds[twin - request.feeds.begin()].name),
           quote(name));
    }
    request.feeds.push_back({endpoint});
    compiled.feeds.push_back({name, {value.dtype(), spec.shape.value_or(Shape(value.rank(), kUnknown))}});
  }
  interface_.complete(request, fetches);

  specialize(compiled.feeds, feeds, compiled.level);
  for (;;) {
    try {
      import_into(compiled, request);
      return std::make_shared<Compiled>(std::move(compiled));
    } catch (const Error& error) {
      drop_outdated();
      // An op that is not supported may be in a branch that these feeds do not take.
      const Specialization last = error.kind() == Error::Kind::NeedsStatic   ? Specialization::Everything
                                  : error.kind() == Error::Kind::Unsupported ? Specialization::SmallIntegers
                                                                             : Specialization::Declared;
      do {
        if (compiled.level >= last) throw;
        compiled.level = static_cast<Specialization>(static_cast<int>(compiled.level) + 1);
      } while (!specialize(compiled.feeds, feeds, compiled.level));
    } catch (...) {
      drop_outdated();
      throw;
    }
  }
}

void ProgramCache::import_into(Compiled& compiled, tf::Request request) {
  for (size_t i = 0; i < compiled.feeds.size(); ++i) {
    request.feeds[i].type = compiled.feeds[i].type;
    request.feeds[i].constant = compiled.feeds[i].value;
  }
  const tf::Imported imported = importer_.import(request);
  drop_outdated();
  compiled.has_value = imported.has_value;
  compiled.writes_variables = imported.writes_variables;
  compiled.program =
      std::make_unique<runtime::Program>(passes::simplify(*imported.graph, folding_), device_, folding_);
}

void ProgramCache::drop_outdated() {
  if (std::exchange(generation_, importer_.generation()) == importer_.generation()) return;
  const std::lock_guard lock(mutex_);
  entries_.clear();
}

}  // namespace thaw::session
