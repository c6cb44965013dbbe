#pragma once

// What an emulated kernel can see.
struct EmulatedThread {
  unsigned number, block, blocks;
  void* shared;
  void (*barrier)();
  unsigned short (*to_half_bits)(float);
  float (*from_half_bits)(unsigned short);
};
