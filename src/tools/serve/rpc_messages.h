#pragma once

// The protocol's binary messages. REST gives the last three as JSON.

#include "tools/serve/work.h"

namespace thaw::serve::rpc {

Work read_predict(std::string request, const Context& context);
Work read_classify(std::string request, const Context& context);
Work read_regress(std::string request, const Context& context);
Work read_multi_inference(std::string request, const Context& context);

// Of a request that has it in field 1, as most do.
ModelSpec model_spec_in(std::string_view request);

std::string reload_response(const Status& status);
std::string metadata_response(const Servable& servable);
std::string status_response(const std::vector<VersionStatus>& statuses);

// The two parts of the metadata: a ModelSpec and a SignatureDefMap.
std::string model_spec_of(const Servable& servable, std::string_view signature = {});
std::string signature_map_of(const Servable& servable);

}  // namespace thaw::serve::rpc
