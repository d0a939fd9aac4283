#pragma once
#include <stddef.h>
#include <stdint.h>

#include "metadata.h"

/* The first 48 bytes of the HSA specification's dispatch packet. */
struct launch {
  uint16_t header, dimensions, block[3], reserved;
  uint32_t threads[3], scratch, shared;
  uint64_t descriptor, arguments;
};

#pragma GCC visibility push(hidden)
/* Write what follows the kernel's name in a line of MODEL_GPU_SIZES_LOG. */
void describe_sizes(const struct launch *launch, const struct compiled *compiled, char *text, size_t room);
/* End the process if the sizes do not suit the kernel or the GPU. */
void check_sizes(const char *name, const struct launch *launch, const struct compiled *compiled);
#pragma GCC visibility pop
