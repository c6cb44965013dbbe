#pragma once

// The routes of the REST port.

#include "tools/serve/dispatcher.h"
#include "transport/module.h"

namespace thaw::serve {

struct RestApi {
  using Respond = std::function<void(transport::HttpResponse)>;

  void operator()(transport::HttpRequest request, Respond respond) const;

  Dispatcher& dispatcher;
  const Catalog& catalog;
  const Metrics& metrics;
  std::string metrics_path = kDefaultMetricsPath;
  std::optional<double> timeout_seconds;  // Of a model's run.
};

}  // namespace thaw::serve
