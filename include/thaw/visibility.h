#pragma once

// Marks what the shared library exports. Everything else in it is hidden.
#define THAW_PUBLIC __attribute__((visibility("default")))
