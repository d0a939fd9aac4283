#include <stdint.h>

#pragma GCC visibility push(hidden)
void set_aperture(void *model, void *base, uint64_t size);
void add_memory(void *model, void *address, uint64_t size, uint32_t flags);
void remove_memory(void *model, void *address, uint64_t size);
/* Count and log a launch of the kernel whose descriptor lies at this GPU address. */
void record_launch(uint64_t descriptor);
#pragma GCC visibility pop
