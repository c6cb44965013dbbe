#pragma once

// Keeps a command from writing a result over a file that it reads, by whatever names the two go. The command
// reserves its results first. Whatever opens an input then reports it, so that no list of inputs can be
// incomplete. A program that reserves nothing is not affected.

#include <string>

namespace thaw::io {

// Says that the file, or all in the folder, is going to be replaced. Call it before any thread starts.
void reserve_for_result(const std::string& path);

// Throws if the file is reserved.
void note_input(const std::string& path);

// Throws if note_input() has, since a command may report that as one case's failure and carry on.
void expect_no_input(const std::string& path);

}  // namespace thaw::io
