#pragma once
#include <stdint.h>

/* What a kernel was compiled for. A field that its metadata lacks is 0. */
struct compiled {
  uint64_t warp, max_threads, required[3], shared;
};

/* Look `symbol` up in the notes of a loaded code object, of which `size` bytes can be read. */
__attribute__((visibility("hidden")))
struct compiled compiled_for(const char *image, uint64_t size, const char *symbol);
