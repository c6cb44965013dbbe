// Random ops. Given TensorFlow's seeds they draw its numbers, except that the gamma, Poisson and binomial
// samplers share only its distributions.

#include "reference/random.h"

#include <numeric>
#include <random>

#include "base/convert.h"
#include "frontends/tensorflow/import/context.h"
#include "frontends/tensorflow/ops/host_op.h"
#include "frontends/tensorflow/ops/random.h"
#include "frontends/tensorflow/ops/reductions.h"
#include "frontends/tensorflow/ops/variables.h"
#include "ir/state.h"

namespace thaw::tf {
namespace {

using namespace ir;
using Distribution = Random::Distribution;

constexpr int kPhilox = 1;
constexpr int kAnyAlgorithm = 3;
constexpr int kBlocksPerSample = 256;

// `state` is uint64[3]: the low and high halves of the counter, and the key.
Value draw_from(Value state, Distribution distribution, DType dtype, Value shape) {
  Result result{dtype, {}};
  for (const Value size : elements_of(shape)) result.sizes.emplace_back(size);
  return host_value("philox", {shape, state}, result, [=](Arguments in) {
    const auto* words = in[1].data<uint64_t>();
    return reference::sample(distribution, dtype, to_integers(in[0]), {words[2], words[1], words[0]});
  });
}

// A pair of seeds is scrambled by one round of the generator, under a fixed key.
Value state_from_seed(Value seed) {
  check(equal(size_of(with_rank(seed, 1, "the seed")), 2), "the seed must have two elements");
  const auto words = [](int64_t value) { return cast(indices({value}), DType::U64); };
  const Value counter = reshape(cast(seed, DType::U64), indices({2}));
  const Value mixed = draw_from(concat({counter, words(0x02461e29'3ec8f720)}, 0), Distribution::Bits,
                                DType::U64, indices({2}));
  return concat({words(0), reverse(mixed, 0)}, 0);
}

void require_philox(Value algorithm) {
  check(equal(algorithm, kPhilox) | equal(algorithm, kAnyAlgorithm),
        "only the Philox algorithm is supported");
}

// Moves on the tf.random.Generator that input 0 names, and returns the state that it had.
Value advance_variable(const OpNode& node, Value samples) {
  require_philox(node[1]);
  const Value state = cast(gather(read_variable(node, 0), indices({0, 1, 2})), DType::U64);
  const Value low = take(state, 0, 0) + cast(samples, DType::U64) * kBlocksPerSample;
  const Value high = take(state, 0, 1) + cast(low < take(state, 0, 0), DType::U64);
  write_variable(node, 0, cast(stack({low, high, take(state, 0, 2)}), DType::I64));
  return state;
}

// A graph whose calls are inlined has the call's site in the node's name, and so the same stream.
std::string stream_name(const OpNode& node) {
  return fmt::format("random {:?} {}{}", node.home().function, node.scope().context.call_site, node.name());
}

// An export cannot draw TensorFlow's numbers in any case.
bool restarts_with_each_reading(const OpNode& node) {
  const Context& context = node.scope().context;
  return context.random_positions && !context.is_for_export &&
         (node.integer("seed", 0) != 0 || node.integer("seed2", 0) != 0);
}

Value advance_in_reading(const OpNode& node, Value samples) {
  Context& context = node.scope().context;
  const Value first =
      context.random_positions->advance(context, stream_name(node), samples * kBlocksPerSample);
  return cast(make_shape({first, indices({node.integer("seed2", 0), node.integer("seed", 0)})}), DType::U64);
}

// Where an op's numbers come from: a variable, the inputs from `position` on, or the node's own generator.
class Source {
 public:
  explicit Source(const OpNode& node, int position = 1) : node_(node), next_input_(position) {
    if (node.op().starts_with("Stateful")) {
      next_input_ = 3;
      state_ = advance_variable(node, reduce_all(ReduceFn::Prod, shape()));
    } else if (!node.op().starts_with("Stateless")) {
      generator_ = generator_of(node);
    } else if (node[position].dtype() != DType::U64) {
      state_ = state_from_seed(node[next_input_++]);
    } else {
      require_philox(node[position + 2]);
      state_ = concat({gather(node[position + 1], indices({0, 1})), gather(node[position], indices({0}))}, 0);
      next_input_ += 3;
    }
  }

  Value shape() const { return make_shape({node_[node_.op().starts_with("Stateful") ? 2 : 0]}); }
  Value parameter(int position) const { return node_[next_input_ + position]; }

  Value draw(Distribution distribution, DType dtype, Value shape) const {
    if (!generator_) return draw_from(state_, distribution, dtype, shape);
    if (!restarts_with_each_reading(node_)) return apply(Random{distribution, dtype, generator_}, {shape});
    return draw_from(advance_in_reading(node_, reduce_all(ReduceFn::Prod, shape)), distribution, dtype,
                     shape);
  }

 private:
  const OpNode& node_;
  std::shared_ptr<RandomGenerator> generator_;
  Value state_;
  int next_input_;
};

template <Distribution distribution>
Values lower_draw(const OpNode& node) {
  const DType bits = node.op() == "NonDeterministicInts" ? DType::I64 : DType::U64;
  const DType fallback = distribution == Distribution::Bits ? bits : DType::F32;
  const Source source(node);
  return {source.draw(distribution, node.dtype("dtype", fallback), source.shape())};
}

Values lower_uniform_int(const OpNode& node) {
  const Source source(node);
  const Value low = with_rank(source.parameter(0), 0, "minval");
  const Value high = with_rank(source.parameter(1), 0, "maxval");
  const Value bits =
      source.draw(Distribution::Bits, size_of(low.dtype()) == 8 ? DType::U64 : DType::U32, source.shape());
  check((low < high) | equal(size_of(bits), 0), "minval must be less than maxval, but they are", {low, high});
  return {low + cast(floor_mod(bits, cast(high - low, bits.dtype())), low.dtype())};
}

// Fisher and Yates's shuffle of [0, n), from n random words.
Value permutation_from(Value bits) {
  return host_value("shuffle", {bits}, shaped_like(DType::I64, bits), [](Arguments in) {
    const std::span<const uint32_t> choices = in[0].values<uint32_t>();
    std::vector<int64_t> rows(choices.size());
    std::iota(rows.begin(), rows.end(), 0);
    for (size_t i = 0; i < rows.size(); ++i) std::swap(rows[i], rows[i + choices[i] % (rows.size() - i)]);
    return Tensor::vector(rows);
  });
}

Values lower_shuffle(const OpNode& node) {
  const Value x = node[0];
  if (x.rank() == 0) return {x};
  return {gather(x, permutation_from(Source(node).draw(Distribution::Bits, DType::U32, shape_of(x, 0, 1))))};
}

// Logits that are not finite are never drawn.
Values lower_multinomial(const OpNode& node) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Value given = cast(with_rank(node[0], 2, "the logits"), DType::F64);
  const Value finite = abs(given) < kInfinity;
  const Value largest = reduce(ReduceFn::Max, where(finite, given, -kInfinity), {1}, true);
  const Value totals = cumulative_sum(where(finite, exp(given - largest), 0), 1);
  const Value shape = make_shape({size_of(given, 0), with_rank(node[1], 0, "num_samples")});
  const Value points =
      Source(node, 2).draw(Distribution::Uniform, DType::F64, shape) * expand_dims(take(totals, 1, -1), 1);
  return {cast(count_before(totals, points, true), node.dtype("output_dtype", DType::I64))};
}

// Draws from a distribution with two parameters, or gives NaN if they are out of its range.
using Sampler = double (*)(std::mt19937_64& engine, double a, double b);

Value draw_each(const Source& source, Sampler sampler, Value shape, Value a, Value b) {
  const auto spread = [&](Value parameter) { return broadcast(cast(parameter, DType::F64), shape); };
  const Value seed = source.draw(Distribution::Bits, DType::U64, indices({}));
  const Values operands = {spread(a), spread(b), seed};
  return host_value("sample", operands, shaped_like(DType::F64, operands[0]), [sampler](Arguments in) {
    std::mt19937_64 engine(in[2].item<uint64_t>());
    Tensor samples = in[0].clone();
    const auto* second = in[1].data<double>();
    for (double& sample : samples.values<double>()) sample = sampler(engine, sample, *second++);
    return samples;
  });
}

constexpr double kLargestCount = 0x1p53;

double draw_gamma(std::mt19937_64& engine, double alpha, double /*unused*/) {
  return alpha > 0 && std::isfinite(alpha) ? std::gamma_distribution(alpha)(engine) : NAN;
}

double draw_poisson(std::mt19937_64& engine, double rate, double /*unused*/) {
  if (rate == 0 || rate > kLargestCount) return rate;
  return rate > 0 ? static_cast<double>(std::poisson_distribution<int64_t>(rate)(engine)) : NAN;
}

double draw_binomial(std::mt19937_64& engine, double count, double chance) {
  if (!(count >= 0 && count <= kLargestCount && chance >= 0 && chance <= 1)) return NAN;
  return static_cast<double>(
      std::binomial_distribution<int64_t>(static_cast<int64_t>(count), chance)(engine));
}

// The oldest ops append the parameter's shape to the one that they are given.
Values lower_parameterized(const OpNode& node) {
  const Source source(node);
  const Value parameter = source.parameter(0);
  const Value shape =
      node.op().starts_with("Random") ? make_shape({source.shape(), shape_of(parameter)}) : source.shape();
  const bool is_gamma = node.op().find("Gamma") != std::string::npos;
  const Sampler sampler = is_gamma                          ? draw_gamma
                          : node.op().ends_with("Binomial") ? draw_binomial
                                                            : draw_poisson;
  const DType dtype =
      is_gamma || node.op() == "RandomPoisson" ? parameter.dtype() : node.dtype("dtype", DType::I64);
  return {cast(draw_each(source, sampler, shape, parameter, node[node.input_count() - 1]), dtype)};
}

// The count + 1 edges of a fractional pool's windows, whose widths differ by at most one.
Value pool_edges(const OpNode& node, Value size, Value count, Value random) {
  const Value width = size / count;
  if (!node.flag("pseudo_random", false)) {
    const Value widths = width + cast(permutation_from(random) < floor_mod(size, count), DType::I64);
    return concat({indices({0}), cumulative_sum(widths, 0)}, 0);
  }
  const auto real = [](Value x) { return cast(x, DType::F64); };
  const Value ratio = real(size) / real(count);
  const Value phase =
      random * minimum(real(width + 2) / ratio - 1, real(size + 1 - width) / ratio - real(count - 1));
  const Value i = iota(count + 1);
  const Value inner = cast(unary(UnaryFn::Ceil, ratio * (real(i) + phase)), DType::I64) - 1;
  return where(equal(i, 0), 0, select(equal(i, count), size, inner));
}

Value pool_between(const OpNode& node, Value x, int axis, Value edges) {
  const Value count = size_of(edges) - 1;
  const Value overlap = index(node.flag("overlapping", false) ? 1 : 0);
  const Value first = expand_dims(slice_axis(edges, 0, index(0), count), 1);
  const Value end =
      expand_dims(minimum(slice_axis(edges, 0, index(1), count) + overlap, size_of(x, axis)), 1);
  const Value cells = first + iota(size_of(x, axis) / count + 1 + overlap);
  const Value windows = gather(x, minimum(cells, end - 1), axis);
  if (node.op() == "FractionalMaxPool") return reduce(ReduceFn::Max, windows, {axis + 1});
  const Value sums = reduce(ReduceFn::Sum, where(align_left(cells < end, 5 - axis), windows, 0), {axis + 1});
  return sums / cast(align_left(end - first, 4 - axis), x.dtype());
}

Values lower_fractional_pool(const OpNode& node) {
  const DType dtype = with_rank(node[0], 4, "the input").dtype();
  const std::vector<float>& ratios = node.list("pooling_ratio").floats;
  if (ratios.size() != 4 || ratios[0] != 1 || ratios[3] != 1 || !(ratios[1] >= 1 && ratios[2] >= 1)) {
    fail("pooling_ratio must be [1, rows, columns, 1], with no ratio below 1");
  }
  const bool is_pseudo = node.flag("pseudo_random", false);
  Value state = node.flag("deterministic", false)
                    ? cast(indices({0, node.integer("seed2", 0), node.integer("seed", 0)}), DType::U64)
                    : Source(node).draw(Distribution::Bits, DType::U64, indices({3}));
  Values results = {is_integer(dtype) ? cast(node[0], DType::F64) : node[0]};
  for (int axis = 1; axis <= 2; ++axis) {
    const Value size = size_of(node[0], axis);
    const Value count = cast(cast(size, DType::F32) / ratios[axis], DType::I64);
    check(count > 0, "pooling_ratio is larger than the input");
    const Value random = is_pseudo ? draw_from(state, Distribution::Uniform, DType::F64, indices({}))
                                   : draw_from(state, Distribution::Bits, DType::U32, make_shape({count}));
    const Value blocks_used = is_pseudo ? index(1) : (count + 3) / 4;
    state = state + cast(make_shape({blocks_used, indices({0, 0})}), DType::U64);
    results.push_back(pool_edges(node, size, count, random));
    results[0] = pool_between(node, results[0], axis, results.back());
  }
  results[0] = cast(results[0], dtype);
  return results;
}

Values lower_key_counter(const OpNode& node) {
  const Value state = state_from_seed(node[0]);
  Values results = {gather(state, indices({2})), gather(state, indices({0, 1}))};
  if (node.op().ends_with("Alg")) results.push_back(scalar(DType::I32, kPhilox));
  return results;
}

constexpr OpEntry kOps[] = {
    {"RandomUniform StatelessRandomUniform StatelessRandomUniformV2 StatefulUniform",
     lower_draw<Distribution::Uniform>},
    {"RandomStandardNormal StatelessRandomNormal StatelessRandomNormalV2 StatefulStandardNormalV2",
     lower_draw<Distribution::Normal>},
    {"TruncatedNormal StatelessTruncatedNormal StatelessTruncatedNormalV2 StatefulTruncatedNormal",
     lower_draw<Distribution::TruncatedNormal>},
    {"StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2 StatefulUniformFullInt "
     "NonDeterministicInts",
     lower_draw<Distribution::Bits>},
    {"RandomUniformInt StatelessRandomUniformInt StatelessRandomUniformIntV2 StatefulUniformInt",
     lower_uniform_int},
    {"RandomShuffle StatelessShuffle", lower_shuffle},
    {"Multinomial StatelessMultinomial", lower_multinomial},
    {"RandomGamma StatelessRandomGammaV2 StatelessRandomGammaV3 RandomPoisson RandomPoissonV2 "
     "StatelessRandomPoisson StatelessRandomBinomial StatefulRandomBinomial",
     lower_parameterized},
    {"RngReadAndSkip",
     [](const OpNode& n) -> Values { return {cast(advance_variable(n, n[2]), DType::I64)}; }},
    {"FractionalMaxPool FractionalAvgPool", lower_fractional_pool,
     "output row_pooling_sequence col_pooling_sequence"},
    {"StatelessRandomGetKeyCounter", lower_key_counter, "key counter"},
    {"StatelessRandomGetKeyCounterAlg", lower_key_counter, "key counter alg"},
    {"StatelessRandomGetAlg", [](const OpNode&) -> Values { return {scalar(DType::I32, kPhilox)}; }},
};

}  // namespace

RandomPositions::RandomPositions(Context& context) : positions_(context) {
  positions_.write(context, indices({}));
}

Value RandomPositions::advance(Context& context, const std::string& stream, Value count) {
  for (const auto& [site, uses] : uses_) {
    // Whether the uses share a stream depends on which of its optimisations tf.data applies.
    if (uses.size() > 1 && context.call_site.starts_with(site))
      unsupported(
          "a pipeline holds a stage with a seeded random op twice\nbuild that stage once for each use");
  }
  const int64_t place = places_.emplace(stream, std::ssize(places_)).first->second;
  const Value known = positions_.read(context);
  const Value missing = maximum(index(place + 1) - size_of(known), 0);
  const Value positions = concat({known, zeros(DType::I64, make_shape({missing}))}, 0);
  positions_.write(context, positions + where(equal(iota(size_of(positions)), index(place)), count, 0));
  return take(positions, 0, place);
}

std::shared_ptr<RandomGenerator> generator_of(const OpNode& node) {
  struct Stream : Resource, RandomGenerator {
    using RandomGenerator::RandomGenerator;
  };
  return std::static_pointer_cast<Stream>(node.scope().context.library.resource(stream_name(node), [&] {
    return std::make_shared<Stream>(node.integer("seed", 0), node.integer("seed2", 0));
  }));
}

OpTable random_ops() { return kOps; }

}  // namespace thaw::tf
