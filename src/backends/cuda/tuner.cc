#include "backends/cuda/tuner.h"

#include <cmath>
#include <deque>

#include "base/error.h"

namespace thaw::cuda {
namespace {

std::optional<Recipe> written(const Candidate& candidate) {
  Recipe recipe{candidate.name};
  return candidate.write(recipe) ? std::optional(std::move(recipe)) : std::nullopt;
}

Recipe likeliest(std::span<const Candidate> candidates) {
  std::optional<Recipe> recipe = written(candidates[0]);
  return recipe ? std::move(*recipe) : likeliest(candidates.subspan(1));
}

// Equal for groups that differ only in their data.
std::string problem_of(const Job& job, std::span<const Candidate> candidates) {
  std::string problem = fmt::format("fastest at precision {} of", static_cast<int>(job.precision));
  for (const Candidate& candidate : candidates) problem += " [" + candidate.name + "]";
  const Recipe first = likeliest(candidates);
  for (const Launch& launch : first.launches) problem += '\n' + launch.source;
  return problem;
}

void load_all(Context& context, std::span<Recipe* const> recipes, bool is_chosen) {
  std::vector<Launch*> launches;
  for (Recipe* recipe : recipes) {
    for (Launch& launch : recipe->launches) {
      if (is_chosen || !launch.is_setup()) launches.push_back(&launch);
    }
  }
  context.load_kernels(launches, is_chosen);
}

// Runs recipes on made-up data.
class Stopwatch {
 public:
  explicit Stopwatch(const Stream& stream) : stream_(stream) {}

  double seconds(const Recipe& recipe) {
    std::vector<const Launch*> launches;
    for (const Launch& launch : recipe.launches) {
      if (!launch.is_setup()) launches.push_back(&launch);
    }
    const std::vector<std::vector<uint64_t>> words = bind(recipe, launches);
    const auto run_once = [&] {
      for (size_t i = 0; i < launches.size(); ++i) launches[i]->enqueue(stream_, words[i], false);
    };
    run_once();

    // Short kernels are timed in a graph, as they will run: one at a time, their launches would take longer.
    constexpr double kLongEnough = 2e-4, kMostRepeats = 12;
    const double repeats = std::clamp(std::floor(kLongEnough / time(run_once)), 1.0, kMostRepeats);
    std::vector<std::vector<int>> chain(static_cast<size_t>(repeats) * launches.size());
    for (int i = 1; i < chain.size(); ++i) chain[i] = {i - 1};
    const Replay replay(stream_, chain, [&](int i) {
      const bool follows_kernel = i > 0 && launches[(i - 1) % launches.size()]->kernel;
      launches[i % launches.size()]->enqueue(stream_, words[i % launches.size()], follows_kernel);
    });
    double best = INFINITY;
    for (int round = 0; round < 3; ++round) {
      replay.start(stream_);
      best = std::min(best, time([&] { replay.start(stream_); }));
    }
    return best / repeats;
  }

 private:
  double time(FunctionRef<void()> work) const {
    stream_.mark(start_);
    work();
    stream_.mark(end_);
    end_.wait();
    return end_.seconds_since(start_);
  }

  std::vector<std::vector<uint64_t>> bind(const Recipe& recipe, std::span<const Launch* const> launches) {
    const auto key_of = [](const Argument& argument) {
      return std::pair(argument.source, argument.value ? argument.value.id() : argument.number);
    };
    std::map<std::pair<Argument::Source, uint64_t>, size_t> offsets;
    size_t bytes = 0;
    for (const Launch* launch : launches) {
      for (const Argument& argument : launch->arguments) {
        if (argument.source == Argument::Source::Number ||
            !offsets.try_emplace(key_of(argument), bytes).second)
          continue;
        bytes += round_up(
            argument.value ? size_in_bytes(argument.value) : recipe.scratch_bytes.at(argument.number),
            kAlignment);
      }
    }
    if (bytes > capacity_) {
      memory_ = nullptr;
      capacity_ = 0;
      memory_ = allocate_on_gpu(bytes);
      capacity_ = bytes;
    }
    stream_.fill(memory_.get(), 0x3c, bytes);  // Ordinary numbers in every float type.

    std::vector<std::vector<uint64_t>> words;
    for (const Launch* launch : launches) {
      words.emplace_back();
      for (const Argument& argument : launch->arguments) {
        const bool is_number = argument.source == Argument::Source::Number;
        words.back().push_back(is_number ? argument.number
                                         : word_of(memory_.get() + offsets.at(key_of(argument))));
      }
    }
    return words;
  }

  const Stream& stream_;
  Event start_, end_;
  Memory memory_;
  size_t capacity_ = 0;
};

struct Task {
  Job job;
  std::vector<Candidate> candidates;
  std::string problem;
};

// Algorithms round differently, and timings vary, so training times nothing: it must repeat exactly.
// THAW_CUDA_ALGORITHM asks for the candidate of that name wherever there is one, or for the "fastest".
std::optional<Recipe> forced_recipe(const Task& task) {
  const char* wanted = std::getenv("THAW_CUDA_ALGORITHM");
  const bool is_timed = wanted ? wanted == std::string_view("fastest") : !task.job.is_training;
  if (is_timed && task.candidates.size() > 1) return {};
  for (const Candidate& candidate : task.candidates) {
    if (!wanted || candidate.name != wanted) continue;
    if (std::optional<Recipe> recipe = written(candidate)) return recipe;
  }
  return likeliest(task.candidates);
}

std::optional<Recipe> remembered_recipe(const Context& context, const Task& task) {
  const auto chosen =
      std::ranges::find(task.candidates, context.find_choice(task.problem).value_or(""), &Candidate::name);
  return chosen != task.candidates.end() ? written(*chosen) : std::nullopt;
}

struct Contest {
  const Task* task;
  std::vector<Recipe> rivals;
};

// What the cost model is fitted to.
void log_times(const Contest& contest, std::span<const double> seconds) {
  const ir::Node& node = *contest.task->job.group.head;
  fmt::print(stderr, "thaw: {} of {} and {} to {}\n", name_of(node.kind()), to_string(node.inputs[0].type()),
             to_string(node.inputs[1].type()), to_string(node.types[0]));
  for (size_t i = 0; i < seconds.size(); ++i) {
    const std::string& name = contest.rivals[i].algorithm;
    const double guess = std::ranges::find(contest.task->candidates, name, &Candidate::name)->seconds;
    fmt::print(stderr, "  {:9.2f} us, guessed {:9.2f}: {}\n", 1e6 * seconds[i], 1e6 * guess, name);
  }
}

const Recipe& winner_of(const Contest& contest, Stopwatch& stopwatch) {
  std::vector<double> seconds;
  for (const Recipe& rival : contest.rivals) {
    try {
      seconds.push_back(stopwatch.seconds(rival));
    } catch (const Error&) {
      // It may need more memory than is left, or a library may refuse what it offered.
      if (seconds.empty()) throw;
      seconds.push_back(INFINITY);
    }
  }
  if (std::getenv("THAW_CUDA_LOG")) log_times(contest, seconds);
  return contest.rivals[std::ranges::min_element(seconds) - seconds.begin()];
}

}  // namespace

std::vector<Recipe> choose_recipes(Context& context, const Fusion& fusion, bool is_training) {
  std::deque<Task> tasks;
  std::vector<std::optional<Recipe>> chosen;
  std::map<std::string, Contest> contests;
  for (const Group* group : fusion.order()) {
    Task& task = tasks.emplace_back(Job{context.gpu, context.precision, is_training, fusion, *group});
    task.candidates = candidates_for(task.job);
    if (chosen.emplace_back(forced_recipe(task))) continue;
    task.problem = problem_of(task.job, task.candidates);
    if (contests.contains(task.problem) || (chosen.back() = remembered_recipe(context, task))) continue;
    Contest& contest = contests[task.problem] = {&task};
    for (const Candidate& candidate : task.candidates) {
      if (std::optional<Recipe> recipe = written(candidate)) contest.rivals.push_back(std::move(*recipe));
    }
  }

  std::vector<Recipe*> pending;
  for (auto& [problem, contest] : contests) {
    for (Recipe& rival : contest.rivals) pending.push_back(&rival);
  }
  load_all(context, pending, false);
  Stopwatch stopwatch(context.stream);
  for (const auto& [problem, contest] : contests)
    context.store_choice(problem, winner_of(contest, stopwatch).algorithm);

  std::vector<Recipe> recipes;
  for (size_t i = 0; i < tasks.size(); ++i)
    recipes.push_back(chosen[i] ? std::move(*chosen[i]) : remembered_recipe(context, tasks[i]).value());
  pending.clear();
  for (Recipe& recipe : recipes) pending.push_back(&recipe);
  load_all(context, pending, true);
  return recipes;
}

}  // namespace thaw::cuda
