// The marshalled code of a Lambda layer, followed on a tensor.

#include "frontends/keras/functions/environment.h"
#include "host_ops/encodings.h"
#include "ir/trace.h"
#include "reference/interpreter.h"
#include "support.h"

namespace thaw::fuzz {

void try_input(std::string_view input) {
  const Tensor base64 = host_ops::encode_base64(Tensor::scalar(std::string(input)), true);
  const keras::PythonFunction function(base64.item<std::string>(), {}, {});
  const keras::Writer writer{3, 16};
  tf::SingleOps ops;
  keras::Context context{writer, ops};
  keras::KerasEnvironment environment(context);
  const ir::Type type{DType::F32, {kUnknown, 4}};
  ir::trace({&type, 1}, reference::frugal_folding(), [&](const ir::Values& x) {
    return ir::Values{function.follow(environment, {x[0]}, {}).tensor()};
  });
}

}  // namespace thaw::fuzz
