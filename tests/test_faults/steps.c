/* Preloaded, this counts the libc calls that change a file system, and fails at a chosen one.
 * It also notes which files hold data that no sync has covered. Nothing is really synced. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { NONE, KILL, FULL };
enum { FREES, TAKES };
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define MOST_DIRTY 4096

static int fault, owner;
static _Atomic long left;
static _Atomic int dirty_count;
static ino_t dirty[MOST_DIRTY];

void arm(int kind, long step) { fault = kind, left = step, owner = getpid(), dirty_count = 0; }
int has_fired(void) { return left <= 0; }

int is_dirty(ino_t inode) {
    for (int n = 0; n < dirty_count && n < MOST_DIRTY; n++)
        if (dirty[n] == inode) return 1;
    return 0;
}

/* A disk that has filled up stays full. */
static int fails(int space) {
    if (fault == NONE || getpid() != owner || (fault == FULL && space == FREES) || --left > 0)
        return 0;
    if (fault == KILL) kill(owner, SIGKILL);
    errno = ENOSPC;
    return 1;
}

static int write_fails(int file) {
    struct stat status;
    if (file <= 2 || fstat(file, &status) || !S_ISREG(status.st_mode)) return 0;
    int slot = dirty_count++;
    if (slot < MOST_DIRTY) dirty[slot] = status.st_ino;
    return fails(TAKES);
}

#define WRAP(type, name, failure, parameters, arguments) \
    type name parameters { return (failure) ? -1 : REAL(name) arguments; }
typedef const char *text;

WRAP(int, mkdir, access(a, F_OK) && fails(TAKES), (text a, mode_t m), (a, m))
WRAP(int, link, access(b, F_OK) && fails(TAKES), (text a, text b), (a, b))
WRAP(int, linkat, fails(TAKES), (int d, text a, int e, text b, int f), (d, a, e, b, f))
WRAP(int, symlink, fails(TAKES), (text a, text b), (a, b))
WRAP(int, rename, fails(TAKES), (text a, text b), (a, b))
WRAP(int, renameat2, fails(TAKES), (int d, text a, int e, text b, unsigned f), (d, a, e, b, f))
WRAP(int, unlink, fails(FREES), (text a), (a))
WRAP(int, unlinkat, fails(FREES), (int d, text a, int f), (d, a, f))
WRAP(int, rmdir, fails(FREES), (text a), (a))
WRAP(int, chmod, fails(FREES), (text a, mode_t m), (a, m))
WRAP(int, fchmod, fails(FREES), (int f, mode_t m), (f, m))
WRAP(int, futimens, fails(FREES), (int f, const struct timespec t[2]), (f, t))
WRAP(int, utimensat, fails(FREES), (int d, text a, const struct timespec t[2], int f), (d, a, t, f))
WRAP(ssize_t, pwrite, write_fails(f), (int f, const void *b, size_t n, off_t o), (f, b, n, o))
WRAP(ssize_t, pwrite64, write_fails(f), (int f, const void *b, size_t n, off64_t o), (f, b, n, o))
WRAP(ssize_t, writev, write_fails(f), (int f, const struct iovec *v, int n), (f, v, n))
ssize_t sendfile64(int, int, off64_t *, size_t);
WRAP(ssize_t, sendfile64, write_fails(f), (int f, int s, off64_t *o, size_t n), (f, s, o, n))

/* The write just before the fault is cut in half, so that the fault leaves a torn file. */
ssize_t write(int file, const void *data, size_t size) {
    if (write_fails(file)) return -1;
    int torn = fault != NONE && left == 1 && file > 2 && size > 1 && lseek(file, 0, SEEK_CUR) >= 0;
    return REAL(write)(file, data, torn ? size / 2 : size);
}

int open64(text path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (flags & O_CREAT && access(path, F_OK) && fails(TAKES)) return -1;
    return REAL(open64)(path, flags, mode);
}

int fsync(int file) {
    struct stat status;
    if (fstat(file, &status) || fails(TAKES)) return -1;
    for (int n = 0; n < dirty_count && n < MOST_DIRTY; n++)
        if (dirty[n] == status.st_ino) dirty[n] = 0;
    return 0;
}

int syncfs(int file) {
    if (fails(TAKES)) return -1;
    dirty_count = 0;
    return 0;
}
