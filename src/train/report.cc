#include "train/report.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"
#include "train/optimizer.h"

namespace thaw::train {
namespace {

constexpr int kReportVersion = 1;

constexpr const char* kPageHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Thaw training</title>
<style>
  :root { color-scheme: light dark; }
  body { margin: 2rem auto; padding: 0 1rem; max-width: 68rem; font: 15px/1.45 system-ui, sans-serif; }
  h1 { font-size: 1.5rem; overflow-wrap: anywhere; }
  svg { width: 33rem; max-width: 100%; font-size: 13px; fill: currentColor; }
  line { stroke: #8885; }
  polyline { fill: none; stroke: currentColor; stroke-width: 2; }
  .training { color: #8a94a6; }
  .validation { color: #1b86d9; }
  table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin-top: 1rem; }
  th, td { padding: .3rem .8rem; border-bottom: 1px solid #8885; text-align: right; }
</style>
)";

// Maps a range, widened to round numbers, onto pixels.
struct ChartAxis {
  ChartAxis(double least, double most, double least_step, double from, double to) : from(from), to(to) {
    const double rough = std::max((most - least) / 6, least_step);
    step = std::pow(10, std::floor(std::log10(rough)));
    step *= rough <= step ? 1 : rough <= 2 * step ? 2 : rough <= 5 * step ? 5 : 10;
    low = std::floor(least / step) * step;
    intervals = std::max(1, static_cast<int>(std::ceil((most - low) / step)));
  }

  double tick(int i) const { return low + i * step; }
  double pixel(double value) const { return from + (to - from) * (value - low) / (intervals * step); }

  double from, to, low, step;
  int intervals;
};

std::string learning_curves(const std::vector<Epoch>& epochs, const std::string& title,
                            double Score::* measure) {
  std::vector<double> training, validation;
  for (const Epoch& epoch : epochs) {
    training.push_back(epoch.training.*measure);
    if (epoch.validation) validation.push_back(*epoch.validation.*measure);
  }
  std::vector<double> all = training;
  all.insert(all.end(), validation.begin(), validation.end());
  const auto [least, most] = std::ranges::minmax(all);
  const ChartAxis x(1, static_cast<double>(epochs.size()), 1, 60, 510);
  const ChartAxis y(least, most, 1e-3 * std::max(most, 1e-3), 290, 40);

  std::string svg = fmt::format(R"(<svg viewBox="0 0 530 330" role="img" aria-label="{0} by epoch">)"
                                R"(<text x="60" y="20" font-weight="bold">{0} by epoch</text>)",
                                title);
  for (int i = 0; i <= y.intervals; ++i) {
    svg += fmt::format(R"(<line x1="{}" x2="{}" y1="{:.1f}" y2="{:.1f}"/>)", x.from, x.to, y.pixel(y.tick(i)),
                       y.pixel(y.tick(i)));
    svg += fmt::format(R"(<text x="52" y="{:.1f}" text-anchor="end">{:.4g}</text>)", y.pixel(y.tick(i)) + 4,
                       y.tick(i));
  }
  for (int i = 0; i <= x.intervals; ++i)
    svg += fmt::format(R"(<text x="{:.1f}" y="312" text-anchor="middle">{:g}</text>)", x.pixel(x.tick(i)),
                       x.tick(i));

  const auto draw = [&](const char* name, const std::vector<double>& values, int legend_x) {
    std::string points, dots;
    for (size_t i = 0; i < values.size(); ++i) {
      const double across = x.pixel(static_cast<double>(i + 1)), down = y.pixel(values[i]);
      points += fmt::format("{:.1f},{:.1f} ", across, down);
      if (values.size() <= 50)
        dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"/>)", across, down);
    }
    svg += fmt::format(R"(<g class="{0}"><text x="{1}" y="20">{0}</text><polyline points="{2}"/>{3}</g>)",
                       name, legend_x, points, dots);
  };
  draw("training", training, 380);
  if (!validation.empty()) draw("validation", validation, 445);
  return svg + "</svg>\n";
}

}  // namespace

std::string describe_score(const Score& score, Loss loss) {
  return fmt::format("loss {:.4f}, {} {:.4f}", score.loss, metric_of(loss), score.metric);
}

std::string describe_method(const Report& report) {
  const TrainOptions& options = report.options;
  const OptimizerOptions& optimizer = options.optimizer;
  std::string text =
      report.data.loss == Loss::CrossEntropy ? "" : fmt::format("{}, ", name_of(report.data.loss));
  text += fmt::format("{} at {}", name_of(optimizer.kind), optimizer.learning_rate);
  if (optimizer.momentum > 0) text += fmt::format(" with momentum {}", optimizer.momentum);
  if (optimizer.weight_decay > 0) text += fmt::format(", weight decay {}", optimizer.weight_decay);
  if (optimizer.cosine_steps > 0) text += fmt::format(", cosine over {} steps", optimizer.cosine_steps);
  text += fmt::format(", batch {}, seed {}; {}, {} thread{}", options.batch, options.seed,
                      options.device.name, options.device.threads, options.device.threads == 1 ? "" : "s");
  return report.ranks > 1 ? fmt::format("{} on each of {} ranks", text, report.ranks) : text;
}

std::string describe_data(const Dataset& data) {
  const std::string examples = data.inputs.size() == 1 ? thaw::to_string(data.inputs[0].shape)
                                                       : fmt::format("{} inputs", data.inputs.size());
  const std::string labels =
      data.loss == Loss::CrossEntropy
          ? fmt::format("in {} classes", data.width)
          : fmt::format("with {} {}{} each", data.width, is_regression(data.loss) ? "value" : "label",
                        data.width == 1 ? "" : "s");
  return fmt::format("{} training, {} validation and {} test examples of {} {}", data.train.count(),
                     data.validation.count(), data.test.count(), examples, labels);
}

std::string report_json(const Report& report) {
  using Json = nlohmann::ordered_json;
  const auto score = [&](const std::optional<Score>& one) {
    return one ? Json{{"loss", one->loss}, {metric_of(report.data.loss), one->metric}} : Json();
  };
  Json epochs = Json::array();
  for (const Epoch& epoch : report.results.epochs) {
    epochs.push_back({{"steps", epoch.steps},
                      {"seconds", epoch.seconds},
                      {"training", score(epoch.training)},
                      {"validation", score(epoch.validation)},
                      {"validation_seconds", epoch.validation_seconds}});
  }
  const TrainOptions& options = report.options;
  const Json json{{"version", kReportVersion},
                  {"model", report.title},
                  {"weights", report.weights},
                  {"data", report.data_name},
                  {"training_examples", report.data.train.count()},
                  {"validation_examples", report.data.validation.count()},
                  {"test_examples", report.data.test.count()},
                  {"classes", report.data.width},
                  {"class_names", report.data.class_names},
                  {"loss_function", name_of(report.data.loss)},
                  {"class_weights", options.class_weights},
                  {"optimizer", name_of(options.optimizer.kind)},
                  {"learning_rate", options.optimizer.learning_rate},
                  {"momentum", options.optimizer.momentum},
                  {"weight_decay", options.optimizer.weight_decay},
                  {"cosine_steps", options.optimizer.cosine_steps},
                  {"flip", options.augmentation.flip},
                  {"crop", options.augmentation.crop},
                  {"batch", options.batch},
                  {"seed", options.seed},
                  {"device", options.device.name},
                  {"threads", options.device.threads},
                  {"ranks", report.ranks},
                  {"epochs", epochs},
                  {"kept_epoch", report.results.kept_epoch ? Json(*report.results.kept_epoch + 1) : Json()},
                  {"test", score(report.results.test)}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string report_html(const Report& report) {
  const std::vector<Epoch>& epochs = report.results.epochs;
  std::string page = fmt::format("{}<h1>{}</h1>\n<p>{} weights; {}.<br>{}: {}.</p>\n", kPageHead,
                                 xml_text(report.title), report.weights, xml_text(describe_method(report)),
                                 xml_text(report.data_name), describe_data(report.data));
  const std::string metric(metric_of(report.data.loss));
  if (const std::optional<int64_t> kept = report.results.kept_epoch)
    page += fmt::format("<p>The weights are those of epoch {}.</p>\n", *kept + 1);
  if (const std::optional<Score>& test = report.results.test)
    page += fmt::format("<p><b>Test {} {:.4f}</b>, loss {:.4f}.</p>\n", metric, test->metric, test->loss);
  page += learning_curves(epochs, "Loss", &Score::loss) +
          learning_curves(epochs, is_regression(report.data.loss) ? metric : "Accuracy", &Score::metric);

  const auto cells = [](const std::optional<Score>& score) {
    return score ? fmt::format("<td>{:.4f}<td>{:.4f}", score->loss, score->metric) : "<td><td>";
  };
  page += fmt::format(
      "<table>\n<tr><th>epoch<th>steps<th>loss<th>{0}<th>validation loss<th>validation {0}<th>seconds\n",
      metric);
  for (size_t i = 0; i < epochs.size(); ++i) {
    page += fmt::format("<tr><td>{}<td>{}{}{}<td>{:.2f}\n", i + 1, epochs[i].steps, cells(epochs[i].training),
                        cells(epochs[i].validation), epochs[i].seconds + epochs[i].validation_seconds);
  }
  return page + "</table>\n</html>\n";
}

}  // namespace thaw::train
