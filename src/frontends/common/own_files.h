#pragma once

// The files that a model consists of, as they were when it was loaded, and those that it may read.

#include <map>
#include <string>
#include <vector>

#include "io/file.h"

namespace thaw::frontend {

class OwnFiles {
 public:
  // `allowed` is what the user lets the model read besides its assets.
  OwnFiles(const std::string& folder, const std::vector<std::string>& allowed);

  // A file, or all that is in a folder. Nothing need be there.
  void add(const std::string& path);

  // A file that the model names, such as a shard. Returns its path, or throws if that leads out of the
  // folder.
  std::string add_part(const std::string& name);

  // Lets the model read its folder of assets, and returns the path of the named one.
  std::string add_asset(const std::string& name);

  // For the model's ops. A relative name starts at its folder. Throws unless the file is allowed or an asset,
  // and if it is no longer the one that was loaded.
  std::string read(const std::string& name) const;

  // Throws if any has been changed, replaced or removed.
  void expect_unchanged() const;

 private:
  std::string admit(const std::string& name) const;

  std::string folder_;
  std::string assets_;  // Empty for a model that has none.
  std::vector<std::string> allowed_;
  std::map<std::string, io::FileStamp> stamps_;  // By absolute path.
};

}  // namespace thaw::frontend
