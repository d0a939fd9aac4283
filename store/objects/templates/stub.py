"""The stub: a tiny ELF program that takes the name of another. stub_compiler.py compiles this.

A script cannot do that: it loses argv[0], and /proc/self/exe then names the loader.

  STUB --store-load LOADER ARG...   runs the loader inside this process, as `LOADER ARG...`
  STUB ARG...                       runs `sh -c TEXT STUB argv[0] ARG...` as a child, and starts
                                    the program that the child names on its standard output

That reply is a series of strings, each ended by a NUL: the changes to the environment, as
NAME=VALUE or as a NAME to unset; an empty string; the file to execute; and its argv. If the file
is empty, that argv is of the first form. The rest of the environment never meets the shell.
"""
# ruff: noqa: F821, SIM300

# More than a loader takes, and more than the kernel allows for arguments and environment.
ROOM = 0x800000
EQUALS_SIGN, AT_FDCWD, AT_PAGESZ, AT_ENTRY, PT_LOAD = 61, 0 - 100, 6, 9, 1
READ_WRITE, PRIVATE, FIXED, ANONYMOUS, O_CLOEXEC, F_SETFD, SIGCHLD = 3, 2, 16, 32, 0x80000, 2, 17


def after(string):
    while byte(string):
        string += 1
    return string + 1


def checked(result):
    if result < 0:
        message = "cannot start: this program needs /proc, and the tree that it came in\n"
        write(2, message, after(message) - message - 1)
        exit(127)
    return result


def allocate(size):
    return checked(mmap(0, size, READ_WRITE, PRIVATE + ANONYMOUS, 0 - 1))


def in_name(letter):
    return (byte(letter) != 0) & (byte(letter) != EQUALS_SIGN)


def same_name(string, name):
    while byte(string) == byte(name) and in_name(name):
        string, name = string + 1, name + 1
    return in_name(string) + in_name(name) == 0


def push(to, value):
    set_word(to, value)
    return to + 8


def load(stack, auxv):
    """Map the loader argv[2] as the kernel would, and run it without the first two arguments."""
    base, head, file = allocate(ROOM), allocate(4096), checked(openat(AT_FDCWD, word(stack + 24)))
    checked(read(file, head, 4096))
    entry, segment, count = base + word(head + 24), head + word(head + 32), byte(head + 56)
    while word(auxv):
        if word(auxv) == AT_PAGESZ:
            page = word(auxv + 8)
        if word(auxv) == AT_ENTRY:
            set_word(auxv + 8, entry)  # This tells the loader that it is the program.
        auxv += 16
    while count:
        if word(segment) & 0xFFFFFFFF == PT_LOAD:
            flags, offset, at = byte(segment + 4), word(segment + 8), word(segment + 16)
            size, before, access = word(segment + 32), at & (page - 1), 1 + 4 * (flags & 1)
            checked(ROOM - at - word(segment + 40))
            if flags & 2:  # Writable data is read, which leaves .bss zero.
                checked(pread64(file, base + at, size, offset))
            else:
                at, offset = base + at - before, offset - before
                checked(mmap(at, size + before, access, PRIVATE + FIXED, file, offset))
        segment, count = segment + 56, count - 1
    # valgrind reads the loader's symbols once it sees it mapped writable, and stops if there are
    # none. So the launcher asks for that, by an argv[0] of `+`.
    if same_name(word(stack + 8), "+"):
        mmap(0, ROOM, READ_WRITE, PRIVATE, file)
    close(file)
    set_word(stack + 16, word(stack) - 2)
    leave(stack + 16, entry)


def ask(argv, envp, reply):
    """Run the launcher, and return the end of its `reply`. If there is none, exit as it did."""
    checked(pipe2(reply, O_CLOEXEC))
    reading, writing = word(reply) & 0xFFFFFFFF, word(reply + 4)
    set_word(reply, 0)
    child = checked(clone(SIGCHLD))
    if child == 0:
        checked(readlinkat(AT_FDCWD, "/proc/self/exe", reply, ROOM))
        # The first call fails, and the second is needed, if the pipe has that number already.
        dup3(writing, 1)
        fcntl(1, F_SETFD, 0)
        # There is room for four words before argv.
        push(push(push(push(argv - 32, "/bin/sh"), "-c"), TEXT), reply)
        checked(execve("/bin/sh", argv - 32, envp))
    close(writing)
    end, got, status = reply, 1, reserve(16)
    while got:
        got = checked(read(reading, end, reply + ROOM - end))
        end += got
    close(reading)
    set_word(status, 127 * 256)
    wait4(child, status)  # It fails if SIGCHLD is ignored.
    checked(0 - (byte(status) & 0x7F))  # A signal ended it.
    if end == reply:
        exit(byte(status + 1))
    return end


# STACK holds argc, argv, envp and auxv.
argv, envp = STACK + 8, STACK + 16 + 8 * word(STACK)
auxv = envp + 8
while word(auxv - 8):
    auxv += 8
if 2 < word(STACK) and same_name(word(argv + 8), "--store-load"):
    load(STACK, auxv)

changes = allocate(ROOM)
end = ask(argv, envp, changes)
string, room = changes, 2 * (auxv - envp) + 1024
while string < end:
    string, room = after(string), room + 16
file = changes
while byte(file):
    file = after(file)
file += 1

stack = reserve(room)
to, string = stack + 8, after(file)
set_word(stack, 0)
while string < end:
    to, string = push(to, string), after(string)
    set_word(stack, word(stack) + 1)
new_envp = push(to, 0)
to = new_envp
while byte(changes):
    old, letter = envp, changes
    while word(old):
        if same_name(word(old), changes):
            set_word(old, "")
        old += 8
    while in_name(letter):
        letter += 1
    if byte(letter):
        to = push(to, changes)
    changes = after(changes)
while word(envp):
    if byte(word(envp)):
        to = push(to, word(envp))
    envp += 8
new_auxv = push(to, 0)
if byte(file):
    checked(execve(file, stack + 8, new_envp))
to = new_auxv
while word(auxv):
    to, auxv = push(push(to, word(auxv)), word(auxv + 8)), auxv + 16
push(push(to, 0), 0)
load(stack, new_auxv)
