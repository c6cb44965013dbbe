#include "session/inspect.h"

#include "frontends/tensorflow/import/registry.h"
#include "passes/passes.h"
#include "reference/interpreter.h"
#include "session/open.h"

namespace thaw {

Report inspect(const std::string& path, const LoadOptions& options, const std::vector<std::string>& outputs) {
  return session::open_model(path, options)->report(options.signature, outputs);
}

std::string program_text(const std::string& path, const LoadOptions& options,
                         const std::vector<std::string>& outputs) {
  const auto model = session::open_model(path, options);
  const ir::GraphPtr graph = model->preview(options.signature, outputs);
  return ir::to_string(*passes::simplify(*graph, reference::frugal_folding()));
}

std::vector<std::string> supported_ops() {
  std::vector<std::string> ops;
  for (const tf::OpFamily& family : tf::op_families())
    ops.insert(ops.end(), family.ops.begin(), family.ops.end());
  std::ranges::sort(ops);
  return ops;
}

}  // namespace thaw
