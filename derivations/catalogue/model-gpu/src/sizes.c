/* Holds the sizes of a launch against what the kernel was compiled for, and against the GPU. */
#include "sizes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned long gpu_property(const char *wanted) {
  char path[512], name[64];
  unsigned long value;
  snprintf(path, sizeof path, "%s/nodes/1/properties", getenv("HSA_MODEL_TOPOLOGY"));
  FILE *file = fopen(path, "re");
  while (file && fscanf(file, "%63s %lu", name, &value) == 2) {
    if (strcmp(name, wanted)) continue;
    fclose(file);
    return value;
  }
  fprintf(stderr, "error: cannot read %s from %s\n", wanted, path);
  abort();
}

void describe_sizes(const struct launch *launch, const struct compiled *compiled, char *text, size_t room) {
  const uint16_t *block = launch->block;
  unsigned long grid[3];
  for (int i = 0; i < 3; i++) grid[i] = block[i] ? (launch->threads[i] + block[i] - 1ul) / block[i] : 0;
  snprintf(text, room, " grid=%lu,%lu,%lu block=%u,%u,%u shared=%u static-shared=%lu max-threads=%lu warp=%lu",
           grid[0], grid[1], grid[2], block[0], block[1], block[2], launch->shared, compiled->shared,
           compiled->max_threads, compiled->warp);
}

/* On a real GPU too, the runtime aborts the process when a queue meets a packet that it cannot run. */
__attribute__((format(printf, 2, 3))) static void fault(const char *name, const char *format, ...) {
  char cause[256];
  va_list values;
  va_start(values, format);
  vsnprintf(cause, sizeof cause, format, values);
  va_end(values);
  fprintf(stderr, "error: bad launch of %s: %s\n", name, cause);
  const char *keep_going = getenv("MODEL_GPU_KEEP_GOING");
  if (keep_going && !strcmp(keep_going, "1")) return;
  fputs("hint: correct the launch in the host code; MODEL_GPU_KEEP_GOING=1 lists all bad launches\n", stderr);
  abort();
}

void check_sizes(const char *name, const struct launch *launch, const struct compiled *compiled) {
  static unsigned long warp, shared;
  if (!warp) warp = gpu_property("wave_front_size"), shared = gpu_property("lds_size_in_kb") << 10;
  const uint16_t *block = launch->block;
  const uint64_t *required = compiled->required;
  unsigned long threads = (unsigned long)block[0] * block[1] * block[2];
  if (!compiled->warp) {
    fault(name, "its code object has no metadata for it, so its sizes cannot be checked");
    return;
  }
  /* A GPU with warps of 32 also runs kernels that were compiled for 64. */
  if (compiled->warp < warp)
    fault(name, "it was compiled for warps of %lu threads, and this GPU's have %lu", compiled->warp, warp);
  if (compiled->max_threads && threads > compiled->max_threads)
    fault(name, "a block has %lu threads, and it was compiled for at most %lu", threads, compiled->max_threads);
  if (required[0] && (block[0] != required[0] || block[1] != required[1] || block[2] != required[2]))
    fault(name, "a block is %u,%u,%u, and it was compiled for exactly %lu,%lu,%lu", block[0], block[1],
          block[2], required[0], required[1], required[2]);
  if (launch->shared > shared)
    fault(name, "a block needs %u bytes of shared memory, and this GPU has %lu", launch->shared, shared);
  if (launch->shared < compiled->shared)
    fault(name, "a block gets %u bytes of shared memory, and it was compiled for %lu", launch->shared,
          compiled->shared);
}
