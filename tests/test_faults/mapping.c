/* Preloaded, this stands in for a file system that refuses shared mappings with these rights. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *mmap(void *at, size_t size, int rights, int flags, int file, off_t offset) {
    if (file >= 0 && flags & MAP_SHARED && rights & REFUSED) return errno = ENODEV, MAP_FAILED;
    return (void *)syscall(SYS_mmap, at, size, rights, flags, file, offset);
}

void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));
