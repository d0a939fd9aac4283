#include <stdint.h>

#include "sizes.h"

#pragma GCC visibility push(hidden)
void set_aperture(void *model, void *base, uint64_t size);
void add_memory(void *model, void *address, uint64_t size, uint32_t flags);
void remove_memory(void *model, void *address, uint64_t size);
/* Count, log and check a launch. */
void record_launch(const struct launch *launch);
#pragma GCC visibility pop
