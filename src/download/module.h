#pragma once

// The module that downloads and unpacks. It is loaded on demand: linked in, its libraries would add 10 ms to
// every start.

struct ThawDownload {
  const char* url;
  const char* sha256;                 // Lower case, or empty.
  const char* file_name;              // What to call the file if it is no archive.
  const char* folder;                 // Exists, is empty, and has no links in its path.
  bool (*is_stopped)(ThawDownload*);  // Asked at least once a second, until it says so.
  char error[512];
};

// Fills the folder, or else says why not and returns false.
extern "C" __attribute__((visibility("default"))) bool thaw_download_v2(ThawDownload* request);
