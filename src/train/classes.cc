#include "train/classes.h"

#include <cmath>
#include <set>

#include "base/convert.h"
#include "base/error.h"
#include "base/text.h"
#include "frontends/common/names.h"
#include "io/cells.h"
#include "train/dataset/labels.h"

namespace thaw::train {
namespace {

constexpr const char* kNewHeadAdvice = "to teach the model other classes, add --new-head";

std::optional<int32_t> class_number(const std::string& name, int64_t classes) {
  const std::optional<int32_t> number = io::parse_number<int32_t>(name);
  return number && *number >= 0 && *number < classes ? number : std::nullopt;
}

// For each of the data's named classes, the model's number: by the names that it records, by names that are
// numbers, or else in their sorted order.
std::vector<int32_t> places_in_model(const std::vector<std::string>& names, const LoadedModel& model,
                                     const std::function<void(const std::string&)>& note) {
  const std::vector<std::string> recorded = model.recorded_classes();
  const auto is_number = [&](const std::string& name) {
    return class_number(name, model.width()).has_value();
  };
  std::vector<int32_t> places;
  if (!recorded.empty()) {
    for (const std::string& name : names) {
      const auto found = std::ranges::find(recorded, printable(name));
      if (found == recorded.end())
        fail("the model has no class {}, only {}\n{}", quote(name), frontend::quoted_list(recorded, " and "),
             kNewHeadAdvice);
      places.push_back(static_cast<int32_t>(found - recorded.begin()));
    }
  } else if (std::ranges::all_of(names, is_number)) {
    for (const std::string& name : names) places.push_back(*class_number(name, model.width()));
  } else if (std::ssize(names) == model.width()) {
    note("the model's classes are taken to be the data's, in the sorted order of their names");
    places = in_order(model.width());
  } else {
    fail("the data has {} classes, but the model has {}\n{}", names.size(), model.width(), kNewHeadAdvice);
  }
  return places;
}

void renumber(Dataset& data, const std::vector<int32_t>& places, int64_t classes) {
  for (Examples* part : {&data.train, &data.validation, &data.test}) {
    if (part->count() == 0) continue;
    for (int32_t& label : part->labels.values<int32_t>()) label = places[label];
  }
  std::vector<std::string> names(classes);
  for (size_t i = 0; i < places.size(); ++i) names[places[i]] = data.class_names[i];
  data.class_names = std::move(names);
}

// Folders named 0 to 11 make "10" the third class, so a label of 10 could mean either.
void expect_one_meaning(const Tensor& labels, const std::vector<std::string>& recorded) {
  const auto values = labels.values<int32_t>();
  std::optional<int32_t> unclear;
  for (const int32_t label : std::set(values.begin(), values.end())) {
    const auto named = std::ranges::find(recorded, std::to_string(label));
    if (named == recorded.end()) return;
    if (named - recorded.begin() != label) unclear = label;
  }
  if (!unclear) return;
  fail(
      "label {0} may be the number of one of the model's classes, or the name \"{0}\" of another\n"
      "give the labels as names, in folders or an array of strings; {1}",
      *unclear, kNewHeadAdvice);
}

void expect_known_classes(const Dataset& data, const LoadedModel& model) {
  for (const auto& [part, source] : {std::pair(&data.train, "the training part"),
                                     {&data.validation, "the validation part"},
                                     {&data.test, "the test part"}}) {
    try {
      if (part->count() > 0) expect_classes(part->labels, source, model.width());
    } catch (const Error& error) {
      if (!model.gives_one_number()) fail("{}\n{}", error.what(), kNewHeadAdvice);
      fail(
          "the model gives one number, as a regressor does, but the loss is for classes\n"
          "add --loss mse or --loss mae; {}",
          kNewHeadAdvice);
    }
  }
}

}  // namespace

void fit_labels(Dataset& data, const LoadedModel& model,
                const std::function<void(const std::string&)>& note) {
  const std::vector<std::string> recorded = model.recorded_classes();
  if (data.loss == Loss::CrossEntropy) {
    if (data.class_names.empty()) {
      expect_one_meaning(data.train.labels, recorded);
    } else {
      renumber(data, places_in_model(data.class_names, model, note), model.width());
    }
    expect_known_classes(data, model);
  } else if (data.width != model.width()) {
    fail(
        "the model gives {} number(s) for an example, but the labels have {}\n"
        "to fit its last layer to the labels, add --new-head",
        model.width(), data.width);
  } else if (!recorded.empty() && !data.class_names.empty() &&
             !std::ranges::equal(data.class_names, recorded, {}, printable)) {
    fail("the model's labels are {}, in that order, but the data's are {}\n{}",
         frontend::quoted_list(recorded, " and "), frontend::quoted_list(data.class_names, " and "),
         kNewHeadAdvice);
  }
  data.width = model.width();
  if (!recorded.empty()) data.class_names = recorded;
}

std::vector<float> weights_of_classes(const ClassWeights& given, const Dataset& data) {
  if (given.empty()) return {};
  const bool is_binary = data.loss == Loss::BinaryCrossEntropy && data.width == 1;
  if (data.loss != Loss::CrossEntropy && !is_binary)
    fail("--class-weights needs one class in each example, but the loss is {} on {} number(s)",
         name_of(data.loss), data.width);
  const int64_t classes = is_binary ? 2 : data.width;
  std::vector<double> weights(classes, 1);

  if (given.is_balanced) {
    std::vector<double> counts(classes);
    for (const double label : to_doubles(data.train.labels))
      ++counts[is_binary ? label > 0.5 : std::lround(label)];
    const auto present = static_cast<double>(classes - std::ranges::count(counts, 0.0));
    for (int64_t i = 0; i < classes; ++i) {
      if (counts[i] > 0) weights[i] = static_cast<double>(data.train.count()) / present / counts[i];
    }
  }
  if (!given.in_order.empty()) {
    if (std::ssize(given.in_order) != classes)
      fail("--class-weights lists {} numbers, but there are {} classes", given.in_order.size(), classes);
    weights = given.in_order;
  }
  std::vector<std::string> names = data.class_names;
  if (is_binary) names.insert(names.begin(), data.unlabelled_class);
  std::map<int32_t, std::string> weighed;
  for (const auto& [name, weight] : given.by_class) {
    const auto named = std::ranges::find(names, name);
    const std::optional<int32_t> number = named != names.end() && !name.empty()
                                              ? std::optional<int32_t>(named - names.begin())
                                              : class_number(name, classes);
    if (!number)
      fail("--class-weights names {}, which is no class\ngive a class's name, or its number from 0 to {}",
           quote(name), classes - 1);
    if (const auto [earlier, is_new] = weighed.emplace(*number, name); !is_new) {
      fail("--class-weights names one class twice, as {} and as {}\nuse the classes' names throughout",
           quote(earlier->second), quote(name));
    }
    weights[*number] = weight;
  }
  for (const double weight : weights) {
    if (!(weight >= 0 && std::isfinite(static_cast<float>(weight))))
      fail("a class cannot weigh {}\ngive numbers from 0 up", weight);
  }
  if (std::ranges::max(weights) == 0)
    fail("--class-weights gives every class 0, so nothing would be learned");
  return {weights.begin(), weights.end()};
}

}  // namespace thaw::train
