#include "tools/train_bench/runner.h"

#include "base/convert.h"
#include "base/error.h"
#include "io/rows.h"
#include "ir/training.h"
#include "train/trainable_net.h"
#include "train/trainer.h"

namespace thaw::train_bench {
namespace {

using tools::Message;
using train::NetLayer;
using OptimizerKind = train::OptimizerOptions::Kind;

Tensor text(std::string value) { return Tensor::scalar(std::move(value)); }
Tensor integer(int64_t value) { return Tensor::scalar(value); }
Tensor sizes(const Shape& shape) { return Tensor::vector(std::vector<int64_t>(shape.begin(), shape.end())); }

int64_t integer_in(const Message& message, const char* field) {
  return message.fields.at(field).item<int64_t>();
}

const char* name_of(NetLayer::Kind kind) {
  switch (kind) {
    case NetLayer::Kind::Dense: return "dense";
    case NetLayer::Kind::Conv: return "conv";
    case NetLayer::Kind::MaxPool: return "max_pool";
    case NetLayer::Kind::AvgPool: return "avg_pool";
    case NetLayer::Kind::Dropout: return "dropout";
    case NetLayer::Kind::Lstm: return "lstm";
    case NetLayer::Kind::Output: break;
  }
  return "output";
}

void add_net(const train::Net& net, uint64_t seed, Message& request) {
  std::vector<std::string> kinds;
  for (const NetLayer& layer : net.layers) {
    const NamedTensors settings = {{"units", integer(layer.units)},
                                   {"window", sizes(layer.window)},
                                   {"rate", Tensor::scalar(layer.rate)},
                                   {"input", sizes(layer.input)},
                                   {"output", sizes(layer.output)}};
    for (const auto& [name, value] : settings)
      request.fields[fmt::format("{}/{}", name, kinds.size())] = value;
    kinds.emplace_back(name_of(layer.kind));
  }
  request.fields["kinds"] = Tensor::vector(kinds);
  request.fields["net"] = text(train::to_string(net));
  const std::vector<train::Weight> weights = train::make_trainable(net, seed)->initial_weights();
  for (size_t i = 0; i < weights.size(); ++i) request.tensors[fmt::format("weight/{}", i)] = weights[i].value;
}

void add_data(const train::Dataset& data, Message& request) {
  std::vector<std::string> parts;
  for (const auto& [name, examples] :
       {std::pair("train", &data.train), {"validation", &data.validation}, {"test", &data.test}}) {
    if (examples->count() == 0) continue;
    parts.emplace_back(name);
    request.tensors[parts.back() + "/inputs"] =
        data.has_pixels() ? examples->gathered(0) : convert(examples->gathered(0), DType::F32);
    request.tensors[parts.back() + "/labels"] = examples->labels;
  }
  request.fields["parts"] = Tensor::vector(parts);
  request.fields["classes"] = integer(data.width);
  request.fields["divisor"] = Tensor::scalar(data.pixels.divisor);
  request.fields["offset"] = Tensor::scalar(data.pixels.offset);
}

train::TrainOptions options_in(const Message& request) {
  return {.epochs = integer_in(request, "epochs"),
          .batch = integer_in(request, "batch"),
          .seed = static_cast<uint64_t>(integer_in(request, "seed")),
          .shuffle = integer_in(request, "shuffle") != 0,
          .optimizer = {request.text("optimizer") == "sgd" ? OptimizerKind::Sgd : OptimizerKind::Adam,
                        request.number("learning_rate"), request.number("momentum")},
          .device = tools::device_in(request)};
}

// The Trainer that `thaw train` uses. It is not given the validation part, which it is asked about instead.
class ThawServer {
 public:
  ThawServer(const Message& load)
      : tensors_(load.tensors),
        data_{.inputs = {input_type()},
              .train = part("train", tensors_.at("train/labels").size()),
              .width = integer_in(load, "classes"),
              .pixels = {load.number("divisor"), load.number("offset")}},
        net_(train::make_trainable(train::parse_net(load.text("net"), data_.inputs[0].shape, data_.width),
                                   integer_in(load, "seed"))),
        trainer_(*net_, data_, options_in(load)) {
    std::erase_if(tensors_, [](const auto& entry) { return entry.first.starts_with("weight/"); });
  }

  Message answer(const Message& request) {
    if (request.kind == "train") {
      const double start = monotonic_seconds();
      trainer_.run_epoch({}, integer_in(request, "steps"));
      return {"ok", {{"seconds", Tensor::scalar(monotonic_seconds() - start)}}};
    }
    const train::Score score = trainer_.evaluate(part(request.text("part"), integer_in(request, "count")));
    return {"ok", {{"loss", Tensor::scalar(score.loss)}, {"accuracy", Tensor::scalar(score.metric)}}};
  }

 private:
  train::InputType input_type() const {
    const train::Column inputs = tensors_.at("train/inputs");
    return {"", inputs.dtype(), inputs.item(), inputs.dtype() == DType::U8};
  }

  train::Examples part(const std::string& name, int64_t count) const {
    return {{tensors_.at(name + "/inputs")}, io::slice_rows(tensors_.at(name + "/labels"), 0, count)};
  }

  NamedTensors tensors_;
  train::Dataset data_;
  std::unique_ptr<train::Trainable> net_;
  train::Trainer trainer_;
};

}  // namespace

Message load_request(const Task& task) {
  const train::TrainOptions& options = task.options;
  const ir::AdamConstants adam;
  Message request{"load",
                  {{"epochs", integer(options.epochs)},
                   {"batch", integer(std::min(options.batch, task.data.train.count()))},
                   {"seed", integer(static_cast<int64_t>(options.seed))},
                   {"shuffle", integer(options.shuffle)},
                   {"optimizer", text(options.optimizer.kind == OptimizerKind::Sgd ? "sgd" : "adam")},
                   {"learning_rate", Tensor::scalar(options.optimizer.learning_rate)},
                   {"momentum", Tensor::scalar(options.optimizer.momentum)},
                   {"beta1", Tensor::scalar(adam.beta1)},
                   {"beta2", Tensor::scalar(adam.beta2)},
                   {"epsilon", Tensor::scalar(adam.epsilon)}}};
  tools::add_device(options.device, request);
  add_net(task.net, options.seed, request);
  add_data(task.data, request);
  return request;
}

Runner::Runner(const std::string& name, const tools::EngineOptions& options, const Message& load,
               const DeviceOptions& device)
    : launched_(tools::launch(name, options, {std::to_string(device.threads)})) {
  launched_.report = device.report;
  call(load);
}

Message Runner::call(const Message& request) {
  Message reply = launched_.call(request);
  launched_.process->pause();
  return reply;
}

double Runner::train(int64_t steps, std::span<const int32_t> order) {
  const Tensor positions = Tensor::vector(std::vector(order.begin(), order.end()));
  return call({"train", {{"steps", integer(steps)}}, {{"order", positions}}}).number("seconds");
}

train::Score Runner::evaluate(Part part, int64_t count) {
  const Message reply = call(
      {"evaluate", {{"part", text(part == Part::Test ? "test" : "validation")}, {"count", integer(count)}}});
  return {reply.number("loss"), reply.number("accuracy")};
}

void serve_training() {
  std::optional<ThawServer> server;
  tools::serve([&](const Message& request) -> Message {
    if (request.kind != "load") return server.value().answer(request);
    server.emplace(request);
    return {"ok"};
  });
}

}  // namespace thaw::train_bench
