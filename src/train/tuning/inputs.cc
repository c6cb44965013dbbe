// What to feed a model that is being fine-tuned.

#include <cctype>

#include "base/convert.h"
#include "base/error.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "ir/build.h"
#include "train/tuning/subject.h"

namespace thaw::train::tuning {
namespace {

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

// The value for inference of a switch whose name tells it.
Tensor inference_setting(const TensorSpec& input) {
  if (!input.dtype || !is_plain(*input.dtype) || !without_ones(input.shape.value_or(Shape())).empty())
    return {};
  std::string name = input.name.substr(input.name.rfind('/') + 1);
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto says = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  const auto of = [&](double value) {
    return convert(Tensor::scalar(value), *input.dtype).reshaped(input.shape.value_or(Shape()));
  };
  if (is_float(*input.dtype)) return says("keep") ? of(1) : Tensor();
  if (says("learning_phase")) return of(0);
  if (*input.dtype != DType::Bool) return {};
  if (says("train") != (says("test") || says("infer"))) return of(says("train") ? 0 : 1);
  return {};
}

// The placeholders that the output needs once the given tensors are fed.
std::vector<TensorSpec> open_inputs(const tf::Interface& interface, const tf::NodeIndex& index,
                                    const std::vector<tf::Endpoint>& fed, const std::string& output) {
  const tf::Endpoint fetch = interface.find_fetch(output);
  const std::vector<const tf::NodeDef*> needed = tf::nodes_between(index, fed, {&fetch, 1});
  std::vector<TensorSpec> inputs = interface.inputs_for({output});
  std::erase_if(inputs, [&](const TensorSpec& input) {
    return !std::ranges::binary_search(needed, index.resolve(input.tensor).node);
  });
  return inputs;
}

TensorSpec examples_among(std::vector<TensorSpec>& open, const std::string& output) {
  // An input of unknown rank is as likely to be a setting, so it comes second.
  for (const bool needs_rank : {true, false}) {
    const auto may_be = [&](const TensorSpec& input) {
      return input.shape ? !input.shape->empty() : !needs_rank;
    };
    if (std::ranges::count_if(open, may_be) != 1) continue;
    const auto found = std::ranges::find_if(open, may_be);
    TensorSpec examples = std::move(*found);
    open.erase(found);
    return examples;
  }
  std::string names;
  for (const TensorSpec& input : open) names += (names.empty() ? ": it needs " : ", ") + quote(input.name);
  fail(
      "it is not evident where examples go for {}{}\n"
      "name that tensor with --examples, and give any other input a value with -i NAME=VALUE",
      quote(output), names);
}

}  // namespace

Call plan_call(const tf::Interface& interface, const tf::NodeIndex& index, const FineTuning& what,
               const std::string& output) {
  Call call{output};
  std::vector<tf::Endpoint> fed;
  for (const auto& [name, value] : what.feeds) {
    const TensorSpec input = interface.describe(name);
    call.settings.emplace_back(input, input.dtype && is_plain(value.dtype()) && is_plain(*input.dtype)
                                          ? convert(value, *input.dtype)
                                          : value);
    fed.push_back(interface.find_feed(name));
  }
  if (!what.input.empty()) {
    if (std::ranges::count(fed, interface.find_feed(what.input)) > 0)
      fail("{} takes the examples, so it cannot be given a value too", quote(what.input));
    fed.push_back(interface.find_feed(what.input));
  }

  std::vector<TensorSpec> open, defaulted;
  for (const TensorSpec& input : open_inputs(interface, index, fed, output)) {
    if (const Tensor value = inference_setting(input); value.defined()) {
      call.settings.emplace_back(input, value);
      const bool is_on = to_doubles(convert(value, DType::F64))[0] != 0;
      call.notes.push_back(fmt::format("{} is {}, as for inference", quote(input.name),
                                       value.dtype() == DType::Bool ? fmt::format("{}", is_on)
                                       : is_on                      ? "1"
                                                                    : "0"));
    } else {
      (input.optional ? defaulted : open).push_back(input);
    }
  }
  call.examples = what.input.empty() ? examples_among(open.empty() ? defaulted : open, output)
                                     : interface.describe(what.input);
  if (!open.empty()) {
    fail("the model also needs a value for {0}\ngive it the one for inference, with -i {1}=VALUE",
         quote(open[0].name), open[0].name);
  }
  const DType dtype = call.examples.dtype.value_or(DType::F32);
  if (!is_float(dtype) && !is_integer(dtype)) {
    fail("the input {} is {}, so it cannot take examples\nname a later tensor with --examples",
         quote(call.examples.name), name_of(dtype));
  }
  call.examples.dtype = dtype;
  return call;
}

ir::Value examples_as(const TensorSpec& input, ir::Value examples) {
  const DType dtype = input.dtype.value_or(DType::F32);
  if (is_integer(dtype)) {
    // Beyond it, float32 may have made one id of two.
    constexpr double kExactBelow = 0x1p24;
    ir::check(
        ir::equal(ir::cast(ir::cast(examples, dtype), DType::F32), examples) &
            (ir::abs(examples) < kExactBelow),
        fmt::format("the input {} is {}, but the examples are not whole numbers in its range, and below "
                    "{:.0f}\ngive them as float32 in a .npz, with the values that the model expects",
                    quote(input.name), name_of(dtype), kExactBelow));
  }
  return ir::cast(examples, dtype);
}

std::vector<Layout> layouts_for(const TensorSpec& input, const Shape& example) {
  const Shape plain = without_ones(example), flat = {element_count(example)};
  Shape channels_last = plain, channels_first = plain;
  channels_last.push_back(1);
  channels_first.insert(channels_first.begin(), 1);
  // Whatever its input declares, a model may have a batch of one built in, as in a recurrent layer's first
  // state.
  if (!input.shape) return {{example}, {channels_last}, {flat}, {example, 1}, {channels_last, 1}, {flat, 1}};

  const Shape& whole = *input.shape;
  const Shape item(whole.begin() + !whole.empty(), whole.end());
  // A row of numbers can be only one matrix, but does not tell where the channels of an image go.
  const auto is_rearranged = [&](const Shape& shape) {
    const Shape sizes = without_ones(shape);
    return element_count(shape) == flat[0] &&
           (sizes == plain || sizes.size() == 1 || (plain.size() == 1 && sizes.size() == 2));
  };
  const auto fits = [](int64_t size, int64_t wanted) { return wanted == kUnknown || size == wanted; };
  for (const Shape& shape : {example, channels_last, plain, channels_first, flat, item}) {
    if (whole.empty() || !std::ranges::equal(shape, item, fits) || !is_rearranged(shape)) continue;
    return {{shape}, {shape, std::max<int64_t>(whole[0], 1)}};
  }
  if (is_rearranged(whole)) return {{whole, 1, false}};
  fail(
      "the data's examples have shape {}, but the input {} takes {}\n"
      "use data of that shape, or name another tensor with --examples",
      thaw::to_string(example), quote(input.name), thaw::to_string(whole));
}

}  // namespace thaw::train::tuning
