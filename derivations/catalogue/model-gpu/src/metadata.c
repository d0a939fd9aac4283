/* Reads a kernel's metadata, which a code object holds as MessagePack in an ELF note. */
#include "metadata.h"

#include <elf.h>
#include <stdbool.h>
#include <string.h>

enum { NT_AMDGPU_METADATA = 32, HINTS = 4093 };

/* Reading past the end gives zeros, so no bytes can lead a reader astray. */
struct reader { const uint8_t *at, *end; };

/* The head of a value. `number` is an integer's value, or else counts bytes, items or pairs. */
struct value {
  enum { NUMBER, TEXT, LIST, MAP } kind;
  uint64_t number;
  const uint8_t *text;
};

static uint64_t big_endian(struct reader *reader, int bytes) {
  uint64_t number = 0;
  while (bytes-- && reader->at < reader->end) number = number << 8 | *reader->at++;
  return number;
}

static struct value text(struct reader *reader, uint64_t length) {
  uint64_t left = reader->end - reader->at;
  struct value value = {TEXT, length < left ? length : left, reader->at};
  reader->at += value.number;
  return value;
}

static struct value next(struct reader *reader) {
  uint8_t tag = big_endian(reader, 1);
  switch (tag) {
    case 0x80 ... 0x8f: return (struct value){MAP, tag & 15};
    case 0x90 ... 0x9f: return (struct value){LIST, tag & 15};
    case 0xa0 ... 0xbf: return text(reader, tag & 31);
    case 0xc4 ... 0xc6: return text(reader, big_endian(reader, 1 << (tag - 0xc4)));
    case 0xca ... 0xd3: return (struct value){NUMBER, big_endian(reader, 1 << (tag & 3))};
    case 0xd9 ... 0xdb: return text(reader, big_endian(reader, 1 << (tag - 0xd9)));
    case 0xdc ... 0xdd: return (struct value){LIST, big_endian(reader, 2 << (tag & 1))};
    case 0xde ... 0xdf: return (struct value){MAP, big_endian(reader, 2 << (tag & 1))};
    default: return (struct value){NUMBER, tag};
  }
}

static uint64_t children(struct value value) {
  return value.kind == MAP ? 2 * value.number : value.kind == LIST ? value.number : 0;
}

static void skip(struct reader *reader) {
  for (uint64_t left = 1; left && reader->at < reader->end; left--) left += children(next(reader));
}

static bool is(struct value value, const char *word) {
  return value.kind == TEXT && value.number == strlen(word) && !memcmp(value.text, word, value.number);
}

/* A reader at the value of `key` in the map at `map`. It is at its end if there is no such key. */
static struct reader field(struct reader map, const char *key) {
  for (uint64_t left = children(next(&map)); left > 1 && map.at < map.end; left -= 2) {
    if (is(next(&map), key)) return map;
    skip(&map);
  }
  return (struct reader){map.end, map.end};
}

static struct value value_of(struct reader map, const char *key) {
  struct reader found = field(map, key);
  return next(&found);
}

static struct compiled read_kernel(struct reader kernel) {
  struct compiled compiled = {
      .warp = value_of(kernel, ".wavefront_size").number,
      .max_threads = value_of(kernel, ".max_flat_workgroup_size").number,
      .shared = value_of(kernel, ".group_segment_fixed_size").number,
  };
  struct reader required = field(kernel, ".reqd_workgroup_size");
  if (children(next(&required)) == 3)
    for (int i = 0; i < 3; i++) compiled.required[i] = next(&required).number;
  return compiled;
}

static bool is_entry_of(struct reader kernel, const char *symbol) {
  return is(value_of(kernel, ".symbol"), symbol);
}

static const uint8_t *entry_in_note(struct reader note, const char *symbol) {
  struct reader kernel = field(note, "amdhsa.kernels");
  for (uint64_t left = children(next(&kernel)); left && kernel.at < kernel.end; left--, skip(&kernel))
    if (is_entry_of(kernel, symbol)) return kernel.at;
  return NULL;
}

static uint64_t padded(uint64_t size) { return (size + 3) & -4; }

/* A code object that was linked from several has a note for each. */
static const uint8_t *entry_in_segment(struct reader notes, const char *symbol) {
  while (notes.at + sizeof(Elf64_Nhdr) <= notes.end) {
    const Elf64_Nhdr *note = (const void *)notes.at;
    const uint8_t *start = notes.at + sizeof *note + padded(note->n_namesz), *entry;
    struct reader content = {start, start + note->n_descsz};
    if (content.end > notes.end) break;
    if (note->n_type == NT_AMDGPU_METADATA && (entry = entry_in_note(content, symbol))) return entry;
    notes.at = start + padded(note->n_descsz);
  }
  return NULL;
}

struct compiled compiled_for(const char *image, uint64_t size, const char *symbol) {
  /* The notes may list thousands of kernels, so try first where this one was found the last time. */
  static const uint8_t *hints[HINTS];
  const uint8_t **hint = &hints[(uintptr_t)symbol % HINTS];
  const Elf64_Ehdr *header = (const void *)image;
  const Elf64_Phdr *segments = (const void *)(image + header->e_phoff);
  for (int i = 0; i < header->e_phnum; i++) {
    if (segments[i].p_type != PT_NOTE || segments[i].p_vaddr + segments[i].p_filesz > size) continue;
    const uint8_t *start = (const void *)(image + segments[i].p_vaddr), *end = start + segments[i].p_filesz;
    if (*hint < start || *hint >= end || !is_entry_of((struct reader){*hint, end}, symbol))
      *hint = entry_in_segment((struct reader){start, end}, symbol);
    if (*hint) return read_kernel((struct reader){*hint, end});
  }
  return (struct compiled){0};
}
