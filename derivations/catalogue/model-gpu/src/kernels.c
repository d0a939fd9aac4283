/* Finds each launched kernel in the code object that the runtime loaded into GPU memory. */
#define _GNU_SOURCE
#include "kernels.h"

#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "metadata.h"
#include "model-gpu.h"

enum { PAGE = 4096 };
struct range { uint64_t start, end; };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *aperture; /* The GPU's address 0. */
static void *allocations;
static unsigned long launches;

/* Ranges that overlap are equal, so that an address finds its allocation. */
static int compare(const void *left, const void *right) {
  const struct range *a = left, *b = right;
  return (a->start >= b->end) - (a->end <= b->start);
}

void set_aperture(void *model, void *base, uint64_t size) { aperture = base; }

void add_memory(void *model, void *address, uint64_t size, uint32_t flags) {
  struct range *range = malloc(sizeof *range);
  *range = (struct range){(uint64_t)address, (uint64_t)address + size};
  pthread_mutex_lock(&lock);
  tsearch(range, &allocations, compare);
  pthread_mutex_unlock(&lock);
}

static struct range *allocation_at(uint64_t address) {
  struct range **found = tfind(&(struct range){address, address + 1}, &allocations, compare);
  return found ? *found : NULL;
}

void remove_memory(void *model, void *address, uint64_t size) {
  pthread_mutex_lock(&lock);
  struct range *range = allocation_at((uint64_t)address);
  if (range) tdelete(range, &allocations, compare);
  free(range);
  pthread_mutex_unlock(&lock);
}

/* The dynamic symbol at `offset` of a loaded code object, of which `size` bytes can be read. */
static const char *symbol_at(const char *image, uint64_t size, uint64_t offset) {
  const Elf64_Ehdr *header = (const void *)image;
  const Elf64_Phdr *segments = (const void *)(image + header->e_phoff);
  uint64_t tables[DT_SYMTAB + 1] = {0};
  for (int i = 0; i < header->e_phnum; i++) {
    if (segments[i].p_type != PT_DYNAMIC || segments[i].p_vaddr >= size) continue;
    for (const Elf64_Dyn *entry = (const void *)(image + segments[i].p_vaddr); entry->d_tag; entry++)
      if ((uint64_t)entry->d_tag <= DT_SYMTAB) tables[entry->d_tag] = entry->d_un.d_ptr;
  }
  if (!tables[DT_HASH]) return NULL;
  const Elf64_Sym *symbols = (const void *)(image + tables[DT_SYMTAB]);
  uint32_t count = ((const uint32_t *)(image + tables[DT_HASH]))[1];
  for (uint32_t i = 0; i < count; i++)
    if (symbols[i].st_value == offset) return image + tables[DT_STRTAB] + symbols[i].st_name;
  return NULL;
}

/* The code object around a kernel's descriptor. The HSA runtime's own kernels lie in none. */
static struct range code_object_at(uint64_t descriptor) {
  const struct range *range = allocation_at(descriptor);
  for (uint64_t at = descriptor & -(uint64_t)PAGE; range && at >= range->start; at -= PAGE)
    if (!memcmp(aperture + at, ELFMAG, SELFMAG)) return (struct range){at, range->end};
  return (struct range){0, 0};
}

/* Add a line to the file that `variable` names, if it is set. */
static void log_launch(const char *variable, const char *name, const char *rest) {
  const char *path = getenv(variable);
  if (!path || !*path) return;
  /* One write a line, as processes share the file. */
  struct iovec line[] = {{(void *)name, strlen(name)}, {(void *)rest, strlen(rest)}, {"\n", 1}};
  int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (file < 0 || writev(file, line, 3) < 0) {
    fprintf(stderr, "error: cannot write %s, %s: %m\n", variable, path);
    _exit(2);
  }
  close(file);
}

void record_launch(const struct launch *launch) {
  static const char runtime[] = "__amd_rocclr_";
  pthread_mutex_lock(&lock);
  struct range object = code_object_at(launch->descriptor);
  const char *image = aperture + object.start;
  uint64_t size = object.end - object.start;
  const char *symbol = size ? symbol_at(image, size, launch->descriptor - object.start) : NULL;
  if (symbol && strncmp(symbol, runtime, sizeof runtime - 1)) {
    struct compiled compiled = compiled_for(image, size, symbol);
    /* A descriptor's symbol ends in ".kd". */
    char *name = strndup(symbol, strlen(symbol) - 3), sizes[256];
    describe_sizes(launch, &compiled, sizes, sizeof sizes);
    __atomic_add_fetch(&launches, 1, __ATOMIC_SEQ_CST);
    log_launch("MODEL_GPU_LOG", name, "");
    log_launch("MODEL_GPU_SIZES_LOG", name, sizes);
    check_sizes(name, launch, &compiled);
    free(name);
  }
  pthread_mutex_unlock(&lock);
}

unsigned long model_gpu_launches(void) { return __atomic_load_n(&launches, __ATOMIC_SEQ_CST); }
