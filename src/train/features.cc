#include "train/features.h"

#include <cmath>

#include "base/error.h"
#include "base/stop.h"
#include "io/rows.h"
#include "session/devices.h"
#include "train/dataset/pixels.h"
#include "train/graphs.h"

namespace thaw::train {

Dataset as_features(const LoadedModel& model, const Dataset& data, const TrainOptions& options, Ranks ranks,
                    FunctionRef<void(double)> on_progress) {
  constexpr int64_t kMostAtOnce = 32;  // More would take memory and save no time.
  Batches batches(data.train, std::min(options.batch, kMostAtOnce * ranks.size()), ranks);
  const std::shared_ptr<runtime::Device> device = session::make_device(options.device);
  const ir::GraphPtr graph = optimized_trace({}, batches.inputs, [&](const ir::Values& inputs) {
    return ir::Values{model.features(scaled_inputs(inputs, data))};
  });
  const std::unique_ptr<runtime::Plan> plan = device->compile(graph);
  const int64_t share = graph->results[0].dim(0), width = graph->results[0].dim(1);

  Dataset result = data;
  result.inputs = {{.shape = {width}}};
  const int64_t total = data.train.count() + data.validation.count() + data.test.count();
  int64_t done = 0;
  for (Examples* part : {&result.train, &result.validation, &result.test}) {
    if (part->count() == 0) continue;
    const std::vector<int32_t> order = in_order(part->count());
    ColumnWriter column;
    for (int64_t n = 0; n < ceil_div(part->count(), batches.size()); ++n) {
      poll_stop();
      const std::span<const int32_t> positions = nth_batch(order, n, batches.size());
      batches.gather(*part, positions);
      const Tensor own = plan->run(batches.inputs, nullptr)[0];
      Tensor all = Tensor::zeros(DType::F32, {share * ranks.size(), width});
      std::ranges::copy(own.values<float>(), all.data<float>() + batches.share_start() * width);
      ranks.sum(all.values<float>());
      if (!std::ranges::all_of(all.values<float>(), [](float x) { return std::isfinite(x); }))
        fail(
            "the model's features for some examples are not finite\nsee that the data is in the range that "
            "it takes");
      column.append(io::slice_rows(all, 0, std::ssize(positions)));
      on_progress(static_cast<double>(done += std::ssize(positions)) / static_cast<double>(total));
    }
    *part = {{std::move(column).finish()}, part->labels};
  }
  return result;
}

}  // namespace thaw::train
