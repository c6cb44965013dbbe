#include "train/net.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/shape.h"

namespace thaw::train {
namespace {

using LayerKind = NetLayer::Kind;

constexpr size_t kMostLayers = 1000;
constexpr int64_t kMostUnits = 1 << 20;
constexpr double kUsualDropout = 0.5;

struct Spelling {
  std::string_view name;
  LayerKind kind;
  std::string_view sample;
};

// A kind's first spelling is the one that is written.
constexpr Spelling kSpellings[] = {
    {"FC", LayerKind::Dense, "FC-800"},
    {"Conv2d", LayerKind::Conv, "Conv2d[3,3]-32"},
    {"MaxPool", LayerKind::MaxPool, "MaxPool[2,2]"},
    {"AvgPool", LayerKind::AvgPool, "AvgPool[2,2]"},
    {"DP", LayerKind::Dropout, "DP or DP-0.2"},
    {"LSTM", LayerKind::Lstm, "LSTM-128"},
    {"OUTPUT", LayerKind::Output, "OUTPUT"},
    {"MaxPool2d", LayerKind::MaxPool, "MaxPool[2,2]"},
    {"AvgPool2d", LayerKind::AvgPool, "AvgPool[2,2]"},
};

bool has_window(LayerKind kind) {
  return kind == LayerKind::Conv || kind == LayerKind::MaxPool || kind == LayerKind::AvgPool;
}

bool has_units(LayerKind kind) {
  return kind == LayerKind::Dense || kind == LayerKind::Conv || kind == LayerKind::Lstm;
}

bool same_word(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, [](uint8_t x, uint8_t y) { return std::tolower(x) == std::tolower(y); });
}

class NetParser {
 public:
  // What is pasted from a document may have Markdown's stars, typeset dashes and line breaks.
  explicit NetParser(std::string_view text) : text_(text) {
    for (const auto& [typeset, plain] : {std::pair<std::string_view, char>{"\u00a0", ' '},
                                         {"\u2011", '-'},
                                         {"\u2013", '-'},
                                         {"\u2212", '-'},
                                         {"\ufeff", ' '}}) {
      for (size_t at = 0; (at = text_.find(typeset, at)) != std::string::npos;)
        text_.replace(at, typeset.size(), 1, plain);
    }
    std::ranges::replace_if(text_, [](uint8_t letter) { return std::isspace(letter); }, ' ');
  }

  Net parse(const Shape& example, int64_t classes) {
    Net net{.example = example};
    if (!same_word(word(), "INPUT")) reject("a net starts with INPUT", kWholeSample);
    while (net.layers.empty() || net.layers.back().kind != LayerKind::Output) {
      if (at_end()) reject("a net ends with OUTPUT", kWholeSample);
      if (!take('+')) reject("expected \"+\" before the next layer", hint_);
      if (net.layers.size() == kMostLayers)
        reject(fmt::format("a net has at most {} layers", kMostLayers), "leave some out");
      const Shape input = net.layers.empty() ? example : net.layers.back().output;
      net.layers.push_back(layer(input, classes));
    }
    if (!at_end()) reject("nothing may follow OUTPUT", "it has a unit for each class of the data");
    return net;
  }

 private:
  static constexpr std::string_view kWholeSample = "write it as in \"INPUT + FC-800 + DP + OUTPUT\"";

  [[noreturn]] void reject(std::string_view cause, std::string_view hint) const {
    constexpr size_t kContext = 60;
    const size_t first = mark_ - std::min(mark_, kContext);
    fail("cannot read the net at column {}: {}\n{}\n{}^\n{}", mark_ + 1, cause,
         text_.substr(first, 2 * kContext), std::string(mark_ - first, ' '), hint);
  }

  // Moves on to the next token, which is where an error will point.
  bool at_end() {
    mark_ = at_ = std::min(text_.find_first_not_of(" *", at_), text_.size());
    return at_ == text_.size();
  }

  bool take(char symbol) {
    const bool found = !at_end() && text_[at_] == symbol;
    at_ += found;
    return found;
  }

  void expect(char symbol) {
    if (!take(symbol)) reject(fmt::format("expected \"{}\"", symbol), hint_);
  }

  std::string_view word() {
    at_end();
    while (at_ < text_.size() && std::isalnum(static_cast<uint8_t>(text_[at_]))) ++at_;
    return std::string_view(text_).substr(mark_, at_ - mark_);
  }

  // Gives -1 where there is none.
  template <class Number>
  Number number() {
    at_end();
    Number value = -1;
    at_ = std::from_chars(text_.data() + at_, text_.data() + text_.size(), value).ptr - text_.data();
    return value;
  }

  int64_t size() {
    const auto value = number<int64_t>();
    if (value < 1 || value > kMostUnits)
      reject(fmt::format("expected a whole number from 1 to {}", kMostUnits), hint_);
    return value;
  }

  NetLayer layer(const Shape& input, int64_t classes) {
    const std::string_view name = word();
    const size_t start = mark_;
    const auto* spelling =
        std::ranges::find_if(kSpellings, [&](const Spelling& one) { return same_word(one.name, name); });
    if (spelling == std::end(kSpellings)) {
      reject(name.empty() ? "expected a layer" : quote(name) + " is not a layer",
             "use FC-800, Conv2d[3,3]-32, MaxPool[2,2], AvgPool[2,2], LSTM-128, DP, DP-0.2 or OUTPUT");
    }
    hint_ = fmt::format("write it as in {}", spelling->sample);

    NetLayer layer{.kind = spelling->kind};
    if (has_window(layer.kind)) {
      for (const char opener : {'[', ','}) {
        expect(opener);
        layer.window.push_back(size());
      }
      expect(']');
    }
    if (has_units(layer.kind)) {
      expect('-');
      layer.units = size();
    }
    if (layer.kind == LayerKind::Output) layer.units = classes;
    if (layer.kind == LayerKind::Dropout) layer.rate = take('-') ? number<double>() : kUsualDropout;
    if (!(layer.rate >= 0 && layer.rate < 1))
      reject("the fraction to drop must be at least 0 and below 1", hint_);
    mark_ = start;
    fit(layer, input, spelling->name);
    return layer;
  }

  void fit(NetLayer& layer, const Shape& input, std::string_view name) const {
    const auto reject_input = [&](std::string_view needs) {
      reject(fmt::format("{} needs {}, but its input is {}", name, needs, thaw::to_string(input)),
             "FC and LSTM give flat vectors; the first layer gets the shape of the data's examples");
    };
    layer.input = layer.output = input;
    if (has_window(layer.kind)) {
      if (input.size() == 2) layer.input.push_back(1);
      if (layer.input.size() != 3) reject_input("[height,width] or [height,width,channels]");
      layer.output = layer.input;
      if (layer.kind == LayerKind::Conv) layer.output[2] = layer.units;
      for (int axis = 0; axis < 2 && layer.kind != LayerKind::Conv; ++axis) {
        layer.output[axis] /= layer.window[axis];
        if (layer.output[axis] == 0)
          reject("the window is larger than its input, " + thaw::to_string(layer.input), "pool less");
      }
    } else if (layer.kind != LayerKind::Dropout) {
      const bool sequence = layer.kind == LayerKind::Lstm;
      if (sequence && input.size() < 2) reject_input("[steps,features]");
      layer.input = sequence ? Shape{input[0], element_count(input) / input[0]} : Shape{element_count(input)};
      layer.output = {layer.units};
    }
  }

  std::string text_;
  size_t at_ = 0;
  size_t mark_ = 0;
  std::string hint_{kWholeSample};
};

}  // namespace

Net parse_net(std::string_view text, const Shape& example, int64_t classes) {
  return NetParser(text).parse(example, classes);
}

std::string op_of(const NetLayer& layer) {
  constexpr const char* kNames[] = {"dense", "conv", "max_pool", "avg_pool", "dropout", "lstm", "output"};
  return kNames[static_cast<int>(layer.kind)];
}

std::string layer_name(const NetLayer& layer, size_t position) {
  return layer.kind == NetLayer::Kind::Output ? op_of(layer)
                                              : fmt::format("{}_{}", op_of(layer), position + 1);
}

std::string to_string(const Net& net) {
  std::string text = "INPUT";
  for (const NetLayer& layer : net.layers) {
    text += fmt::format(" + {}", std::ranges::find(kSpellings, layer.kind, &Spelling::kind)->name);
    if (has_window(layer.kind)) text += thaw::to_string(layer.window);
    if (has_units(layer.kind)) text += fmt::format("-{}", layer.units);
    if (layer.kind == LayerKind::Dropout) text += fmt::format("-{}", layer.rate);
  }
  return text;
}

}  // namespace thaw::train
