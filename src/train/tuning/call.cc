#include "train/tuning/call.h"

#include <cctype>
#include <cmath>

#include "base/convert.h"
#include "base/error.h"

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
      "name the data's arrays after those inputs, or name one with --examples and give the others a value "
      "with "
      "-i NAME=VALUE",
      quote(output), names);
}

void settle_dtype(TensorSpec& input, const InputType& data) {
  const bool is_text = data.dtype == DType::String;
  const DType dtype = input.dtype.value_or(is_text ? DType::String : DType::F32);
  if (is_text ? dtype != DType::String : !is_plain(dtype) || is_complex(dtype)) {
    fail("the input {} is {}, so it cannot take examples of {}\nname another tensor with --examples",
         quote(input.name), name_of(dtype), is_text ? "text" : "numbers");
  }
  input.dtype = dtype;
}

}  // namespace

Call plan_call(const Tunable& model, const FineTuning& what, const std::vector<InputType>& data,
               const std::string& output, std::vector<std::string>& notes) {
  Call call{output};
  std::vector<std::string> fed;
  for (const auto& [name, value] : what.feeds) {
    const TensorSpec input = model.describe(name);
    call.settings.emplace_back(input, input.dtype && is_plain(value.dtype()) && is_plain(*input.dtype)
                                          ? convert(value, *input.dtype)
                                          : value);
    fed.push_back(name);
  }
  for (const InputType& type : data) {
    const std::string& name = type.name.empty() ? what.input : type.name;
    if (name.empty()) continue;
    const TensorSpec& input = call.inputs.emplace_back(model.describe(name));
    if (std::ranges::count(call.settings, input.tensor,
                           [](const auto& setting) { return setting.first.tensor; }) > 0)
      fail("{} takes the examples, so it cannot be given a value too", quote(name));
    fed.push_back(name);
  }

  std::vector<TensorSpec> open, defaulted;
  for (const TensorSpec& input : model.open_inputs(fed, output)) {
    if (const Tensor value = inference_setting(input); value.defined()) {
      call.settings.emplace_back(input, value);
      const bool is_on = to_doubles(convert(value, DType::F64))[0] != 0;
      notes.push_back(fmt::format("{} is {}, as for inference", quote(input.name),
                                  value.dtype() == DType::Bool ? fmt::format("{}", is_on)
                                  : is_on                      ? "1"
                                                               : "0"));
    } else {
      (input.optional ? defaulted : open).push_back(input);
    }
  }
  if (call.inputs.empty()) call.inputs.push_back(examples_among(open.empty() ? defaulted : open, output));
  if (!open.empty()) {
    fail(
        "the model also needs a value for {0}\n"
        "add it to the data under that name, or give it the one for inference, with -i {1}=VALUE",
        quote(open[0].name), open[0].name);
  }
  for (size_t i = 0; i < data.size(); ++i) settle_dtype(call.inputs[i], data[i]);
  return call;
}

void expect_feedable(const TensorSpec& input, const Column& values) {
  const DType dtype = *input.dtype;
  if (is_float(dtype) || dtype == values.dtype()) return;
  // Beyond it, a float may have made one id of two.
  const double limit = !is_float(values.dtype()) ? INFINITY : values.dtype() == DType::F64 ? 0x1p53 : 0x1p24;
  values.for_each_block([&](int64_t first, const Tensor& rows) {
    const std::vector<double> given = to_doubles(rows), fed = to_doubles(convert(rows, dtype));
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i] == fed[i] && std::abs(given[i]) < limit) continue;
      fail(
          "the input {} is {}, but the examples are not whole numbers in its range{}: example {} has {}\n"
          "give the values that the model expects, as integers",
          quote(input.name), name_of(dtype),
          std::isinf(limit) ? "" : fmt::format(", and below {:.0f}", limit),
          first + static_cast<int64_t>(i) / (rows.size() / rows.dim(0)), given[i]);
    }
  });
}

Shape Layout::shape(int64_t count) const {
  Shape whole = item;
  if (has_batch_axis) whole.insert(whole.begin(), count);
  return whole;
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
