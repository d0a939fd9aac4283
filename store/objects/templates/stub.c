// The stub: a program of about a kilobyte that takes the name of an ELF program.
//
// A script cannot do that: it loses argv[0], and /proc/self/exe then names the loader.
//
//   STUB --store-load LOADER ARG...   runs the loader inside this process, as `LOADER ARG...`
//   STUB ARG...                       runs `sh -c text STUB argv[0] ARG...` as a child, and starts
//                                     the program that the child names on its standard output
//
// That reply is a series of strings, each ended by a NUL: the changes to the environment, as
// NAME=VALUE or as a NAME to unset; an empty string; the file to execute; and its argv. If the file
// is empty, the stub begins again with that argv. The rest of the environment never meets the shell.
//
// There is no compiler before the first import, so stub-*.hex hold the machine code. A test
// compares them with this file. elf_stub.py puts ELF headers before the code, and `text` after it.
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

// `start` gives `enter` the stack. `kernel` makes a system call, whose number comes last.
#ifdef __x86_64__
asm(".section .entry, \"ax\"; start: mov %rsp, %rdi; call enter\n"
    "jump: mov %rdi, %rsp; xor %edx, %edx; jmp *%rsi\n"
    "kernel: mov %rcx, %r10; mov 8(%rsp), %rax; syscall; ret; .text");
#else
asm(".section .entry, \"ax\"; start: mov x0, sp; b enter\n"
    "jump: mov sp, x0; mov x0, 0; br x1\n"
    "kernel: mov x8, x6; svc 0; ret; .text");
#endif
#pragma GCC visibility push(hidden)
_Noreturn void jump(char **stack, char *address);
long kernel(long, long, long, long, long, long, long number);
extern char start[], text[];

#define CALL(number, a, b, c, d, e, f, ...) kernel((long)(a), (long)(b), (long)(c), (long)(d), e, f, number)
#define SYSTEM(name, ...) CALL(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
// More than a loader takes, and more than the kernel allows for arguments and environment.
#define ROOM 0x800000

static long checked(long result) {
    static const char message[] = "cannot start: this program needs /proc, and the tree that it came in\n";
    if (result >= 0) return result;
    SYSTEM(write, 2, message, sizeof message - 1);
    return SYSTEM(exit, 127);
}

static char *allocate(void) {
    return (char *)checked(SYSTEM(mmap, 0, ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1));
}

static char *next(char *string) {
    while (*string++) {}
    return string;
}

// Whether the two strings are equal up to their first `=`, or else their end.
static int same_name(const char *string, const char *name) {
    for (; *name && *name != '='; name++)
        if (*string++ != *name) return 0;
    return !*string || *string == '=';
}

// Map the loader argv[2] as the kernel would, and run it without the first two arguments.
static void load(char **stack, Elf64_auxv_t *auxv) {
    char **argv = stack + 1, *base = allocate(), head[4096];
    long file = checked(SYSTEM(openat, AT_FDCWD, argv[2], O_RDONLY)), page = 0;
    checked(SYSTEM(read, file, head, sizeof head));
    Elf64_Ehdr *elf = (Elf64_Ehdr *)head;
    for (; auxv->a_type != AT_NULL; auxv++) {
        if (auxv->a_type == AT_PAGESZ) page = auxv->a_un.a_val;
        // This tells the loader that it is the program.
        if (auxv->a_type == AT_ENTRY) auxv->a_un.a_val = (long)base + elf->e_entry;
    }
    Elf64_Phdr *segments = (Elf64_Phdr *)(head + elf->e_phoff);
    for (Elf64_Phdr *part = segments; part < segments + elf->e_phnum; part++) {
        if (part->p_type != PT_LOAD) continue;
        checked(ROOM - part->p_vaddr - part->p_memsz);
        long before = part->p_vaddr & (page - 1), access = PROT_READ | (part->p_flags & PF_X ? PROT_EXEC : 0);
        if (part->p_flags & PF_W)  // Data is read, which leaves .bss zero.
            checked(SYSTEM(pread64, file, base + part->p_vaddr, part->p_filesz, part->p_offset));
        else
            checked(SYSTEM(mmap, base + part->p_vaddr - before, part->p_filesz + before, access,
                           MAP_PRIVATE | MAP_FIXED, file, part->p_offset - before));
    }
    // valgrind reads the loader's symbols once it sees it mapped writable, and stops if there are
    // none. So the launcher asks for that, by an argv[0] of `+`.
    if (same_name(argv[0], "+")) SYSTEM(mmap, 0, ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE, file);
    SYSTEM(close, file);
    stack[2] = stack[0] - 2;
    jump(stack + 2, base + elf->e_entry);
}

// Run the launcher, and return the end of its `reply`. If there is none, exit as it did.
static char *ask(char **argv, char **envp, char *reply) {
    int ends[2], status = 127 << 8;
    checked(SYSTEM(pipe2, ends, O_CLOEXEC));
    long child = checked(SYSTEM(clone, SIGCHLD));
    if (!child) {
        checked(SYSTEM(readlinkat, AT_FDCWD, "/proc/self/exe", reply, ROOM));
        // The first call fails, and the second is needed, if the pipe has that number already.
        SYSTEM(dup3, ends[1], 1);
        SYSTEM(fcntl, 1, F_SETFD, 0);
        long count = (long)argv[-1];
        char *words[count + 5];
        words[0] = "/bin/sh", words[1] = "-c", words[2] = text, words[3] = reply;
        for (long n = 0; n <= count; n++) words[n + 4] = argv[n];
        checked(SYSTEM(execve, words[0], words, envp));
    }
    SYSTEM(close, ends[1]);
    char *end = reply;
    for (long got; (got = checked(SYSTEM(read, ends[0], end, reply + ROOM - end)));) end += got;
    SYSTEM(close, ends[0]);
    SYSTEM(wait4, child, &status);  // It fails if SIGCHLD is ignored.
    checked(-(status & 0x7f));      // A signal ended it.
    if (end == reply) SYSTEM(exit, status >> 8);
    return end;
}

// `stack` holds argc, argv, envp and auxv.
void enter(char **stack) {
    char **argv = stack + 1, **envp = argv + (long)stack[0] + 1, **auxv = envp;
    while (*auxv++) {}
    if ((long)stack[0] > 2 && same_name(argv[1], "--store-load")) load(stack, (Elf64_auxv_t *)auxv);

    char *changes = allocate(), *end = ask(argv, envp, changes), *file = changes;
    long room = auxv - envp + 128;
    for (char *word = changes; word < end; word = next(word)) room++;
    while (*file) file = next(file);
    file++;

    _Alignas(16) char *new_stack[room];
    char **to = new_stack + 1;
    for (char *word = next(file); word < end; word = next(word)) *to++ = word;
    new_stack[0] = (char *)(to - new_stack - 1);
    *to++ = 0;
    char **new_envp = to;
    for (; *envp; envp++) {
        char *change = changes;
        while (*change && !same_name(*envp, change)) change = next(change);
        if (!*change) *to++ = *envp;
    }
    for (char *letter = changes; *changes; letter = changes = next(changes)) {
        while (*letter && *letter != '=') letter++;
        if (*letter) *to++ = changes;
    }
    *to++ = 0;
    if (*file) checked(SYSTEM(execve, file, new_stack + 1, new_envp));
    do to[0] = auxv[0], to[1] = auxv[1], to += 2, auxv += 2;
    while (to[-2]);
    jump(new_stack, start);
}
