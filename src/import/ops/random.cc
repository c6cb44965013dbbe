// Random ops. Given TensorFlow's seeds they draw its numbers, except that the gamma, Poisson and binomial
// samplers share only its distributions.

#include "reference/random.h"

#include <numeric>
#include <random>

#include "import/ops/operands.h"
#include "import/ops/reductions.h"
#include "ir/state.h"

namespace thaw::import {
namespace {

using namespace ir;
using Distribution = Random::Distribution;

constexpr int kPhilox = 1;
constexpr int kAnyAlgorithm = 3;

// A pure Host op whose result has the given dtype and the shape of its first operand.
Value host_like(std::string name, DType dtype, const Values& operands,
                std::function<std::vector<Tensor>(std::span<const Tensor>)> run) {
  const auto infer = [dtype](std::span<const Type> in) { return std::vector<Type>{{dtype, in[0].shape}}; };
  return ir::apply(Host{std::move(name), infer, std::move(run)}, operands);
}

// `state` is uint64[3]: the key, and the low and high halves of the counter.
Value draw_from(Value state, Distribution distribution, DType dtype, Value shape) {
  const Value blank =
      zeros(DType::Bool, shape);  // Type inference sees the shape of a tensor, not its elements.
  return host_like("philox", dtype, {blank, state}, [=](std::span<const Tensor> in) {
    const auto* words = in[1].data<uint64_t>();
    return std::vector{reference::sample(distribution, dtype, in[0].shape(), {words[0], words[2], words[1]})};
  });
}

// A pair of seeds is scrambled by one round of the generator, under a fixed key.
Value state_from_seed(Value seed) {
  check(equal(size_of(with_rank(seed, 1, "the seed")), 2), "the seed must have two elements");
  const auto words = [](int64_t value) { return cast(indices({value}), DType::U64); };
  const Value counter = reshape(cast(seed, DType::U64), indices({2}));
  const Value mixed = draw_from(concat({words(0x02461e29'3ec8f720), counter}, 0), Distribution::Bits,
                                DType::U64, indices({2}));
  return concat({gather(mixed, indices({0})), words(0), gather(mixed, indices({1}))}, 0);
}

// Where an op's numbers come from: its own generator, or for a stateless op the inputs from `position` on.
class Source {
 public:
  explicit Source(const OpNode& node, int position = 1) : next_input_(position) {
    if (!node.op().starts_with("Stateless")) {
      generator_ = std::make_shared<RandomGenerator>(node.integer("seed", 0), node.integer("seed2", 0));
    } else if (node[position].dtype() != DType::U64) {
      state_ = state_from_seed(node[next_input_++]);
    } else {
      const Value algorithm = node[position + 2];
      check(equal(algorithm, kPhilox) | equal(algorithm, kAnyAlgorithm),
            "only the Philox algorithm is supported");
      state_ = concat({gather(node[position], indices({0})), gather(node[position + 1], indices({0, 1}))}, 0);
      next_input_ += 3;
    }
  }

  // The position of the first input after those.
  int next_input() const { return next_input_; }

  Value draw(Distribution distribution, DType dtype, Value shape) const {
    shape = make_shape({shape});
    if (generator_) return apply(Random{distribution, dtype, generator_}, {shape});
    return draw_from(state_, distribution, dtype, shape);
  }

 private:
  std::shared_ptr<RandomGenerator> generator_;
  Value state_;
  int next_input_;
};

template <Distribution distribution>
Values lower_draw(const OpNode& node) {
  const DType fallback = distribution == Distribution::Bits ? DType::U64 : DType::F32;
  return {Source(node).draw(distribution, node.dtype("dtype", fallback), node[0])};
}

Values lower_uniform_int(const OpNode& node) {
  const Source source(node);
  const Value low = with_rank(node[source.next_input()], 0, "minval");
  const Value high = with_rank(node[source.next_input() + 1], 0, "maxval");
  const Value bits =
      source.draw(Distribution::Bits, size_of(low.dtype()) == 8 ? DType::U64 : DType::U32, node[0]);
  check((low < high) | equal(size_of(bits), 0), "minval must be less than maxval", {low, high});
  return {low + cast(floor_mod(bits, cast(high - low, bits.dtype())), low.dtype())};
}

// Fisher and Yates's shuffle.
Values lower_shuffle(const OpNode& node) {
  const Value x = node[0];
  if (x.rank() == 0) return {x};
  const Value bits = Source(node).draw(Distribution::Bits, DType::U32, size_of(x, 0));
  const Value order = host_like("shuffle", DType::I64, {bits}, [](std::span<const Tensor> in) {
    const std::span<const uint32_t> choices = in[0].values<uint32_t>();
    std::vector<int64_t> rows(choices.size());
    std::iota(rows.begin(), rows.end(), 0);
    for (size_t i = 0; i < rows.size(); ++i) std::swap(rows[i], rows[i + choices[i] % (rows.size() - i)]);
    return std::vector{Tensor::vector(rows)};
  });
  return {gather(x, order)};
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
  return host_like("sample", DType::F64, {spread(a), spread(b), seed}, [sampler](std::span<const Tensor> in) {
    std::mt19937_64 engine(in[2].item<uint64_t>());
    Tensor samples = in[0].clone();
    const auto* second = in[1].data<double>();
    for (double& sample : samples.values<double>()) sample = sampler(engine, sample, *second++);
    return std::vector{samples};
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

// A stateful op appends the parameter's shape to the one that it is given.
Values lower_parameterized(const OpNode& node) {
  const Source source(node);
  const Value parameter = node[source.next_input()];
  const Value shape =
      make_shape(source.next_input() == 1 ? Values{node[0], shape_of(parameter)} : Values{node[0]});
  const bool is_gamma = node.op().find("Gamma") != std::string::npos;
  const Sampler sampler = is_gamma                          ? draw_gamma
                          : node.op().ends_with("Binomial") ? draw_binomial
                                                            : draw_poisson;
  const DType dtype =
      is_gamma || node.op() == "RandomPoisson" ? parameter.dtype() : node.dtype("dtype", DType::I64);
  return {cast(draw_each(source, sampler, shape, parameter, node[node.input_count() - 1]), dtype)};
}

Values lower_key_counter(const OpNode& node) {
  const Value state = state_from_seed(node[0]);
  Values results = {gather(state, indices({0})), gather(state, indices({1, 2}))};
  if (node.op().ends_with("Alg")) results.push_back(scalar(DType::I32, kPhilox));
  return results;
}

constexpr OpEntry kOps[] = {
    {"RandomUniform StatelessRandomUniform StatelessRandomUniformV2", lower_draw<Distribution::Uniform>},
    {"RandomStandardNormal StatelessRandomNormal StatelessRandomNormalV2", lower_draw<Distribution::Normal>},
    {"TruncatedNormal StatelessTruncatedNormal StatelessTruncatedNormalV2",
     lower_draw<Distribution::TruncatedNormal>},
    {"StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2", lower_draw<Distribution::Bits>},
    {"RandomUniformInt StatelessRandomUniformInt StatelessRandomUniformIntV2", lower_uniform_int},
    {"RandomShuffle StatelessShuffle", lower_shuffle},
    {"Multinomial StatelessMultinomial", lower_multinomial},
    {"RandomGamma StatelessRandomGammaV2 StatelessRandomGammaV3 RandomPoisson RandomPoissonV2 "
     "StatelessRandomPoisson StatelessRandomBinomial",
     lower_parameterized},
    {"StatelessRandomGetKeyCounter", lower_key_counter, "key counter"},
    {"StatelessRandomGetKeyCounterAlg", lower_key_counter, "key counter alg"},
    {"StatelessRandomGetAlg", [](const OpNode&) -> Values { return {scalar(DType::I32, kPhilox)}; }},
};

}  // namespace

OpTable random_ops() { return kOps; }

}  // namespace thaw::import
