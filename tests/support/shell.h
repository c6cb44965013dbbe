#pragma once

#include <cstdio>
#include <string>

namespace thaw::test {

// What a shell command prints on both streams, and then "status N" if it fails.
inline std::string shell(const std::string& command) {
  FILE* pipe = popen(("(" + command + ") 2>&1 || echo status $?").c_str(), "r");
  std::string text;
  for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) text += static_cast<char>(letter);
  pclose(pipe);
  return text;
}

}  // namespace thaw::test
