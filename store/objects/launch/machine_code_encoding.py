"""Encode the few instructions that stub_compiler.py uses, for each processor.

Registers 0 to 5 are a system call's arguments. An operation takes `A` and `B`, and leaves its
result in `A`. Variables lie in a frame on the stack, at which rbx or x19 points.
"""

import struct

from derivations.recipes.cpu_architectures import ProcessorName

A, B = 6, 7
# Each pair is for x86-64, where A and B are rax and rcx, and for aarch64, where they are x8 and x9.
SYSTEM_CALLS = {
    "clone": (56, 220), "close": (3, 57), "dup3": (292, 24), "execve": (59, 221), "exit": (60, 93),
    "fcntl": (72, 25), "mmap": (9, 222), "openat": (257, 56), "pipe2": (293, 59), "read": (0, 63),
    "pread64": (17, 67), "readlinkat": (267, 78), "wait4": (61, 260), "write": (1, 64),
}  # fmt: skip
_OPERATIONS = {
    # A = sp; sp -= 8192; frame = sp
    "enter": ("4889e0 4881ec00200000 4889e3", "e8030091 ff0b40d1 f3030091"),
    "reserve": ("4829c4 4889e0", "ff6328cb e8030091"),  # sp -= A; A = sp
    "leave": ("4889c4 31d2 ffe1", "1f010091 000080d2 20011fd6"),  # sp = A; no atexit; go to B
    "jump": ("ffe1", "20011fd6"),  # go to B
    "jump_if_zero": ("4885c0 7502 ffe1", "480000b5 20011fd6"),  # the same, if A is 0
    "system": ("0f05", "010000d4 e80300aa"),  # the system call whose number is A
    "byte": ("0fb600", "08014039"),  # read at A
    "word": ("488b00", "080140f9"),
    "set_word": ("488908", "090100f9"),  # write B at A
    "Add": ("4801c8", "0801098b"),
    "Sub": ("4829c8", "080109cb"),
    "Mult": ("480fafc1", "087d099b"),
    "BitAnd": ("4821c8", "0801098a"),
    "Eq": ("4839c8 0f94c0 0fb6c0", "1f0109eb e8179f9a"),
    "NotEq": ("4839c8 0f95c0 0fb6c0", "1f0109eb e8079f9a"),
    "Lt": ("4839c8 0f9cc0 0fb6c0", "1f0109eb e8a79f9a"),
}


def encode(processor: ProcessorName, name: str, register: int, value: int) -> bytes:
    """Return one instruction, whose length does not depend on `value`.

    `constant` sets `register` to `value`, and `address` to the place that many bytes from here.
    `load` and `store` move it from and to that offset in the frame. A system call's name sets it to
    that call's number. Any other name is an operation.
    """
    is_arm = processor == "aarch64"
    if name in _OPERATIONS:
        return bytes.fromhex(_OPERATIONS[name][is_arm])
    if name in SYSTEM_CALLS:
        name, value = "constant", SYSTEM_CALLS[name][is_arm]
    if is_arm:
        words = {
            "constant": (0xD2800000 | (value & 0xFFFF) << 5, 0xF2A00000 | value >> 16 << 5),
            "address": (0x10000000 | (value & 3) << 29 | (value >> 2 & 0x7FFFF) << 5,),
            "load": (0xF9400260 | value // 8 << 10,),
            "store": (0xF9000260 | value // 8 << 10,),
        }[name]
        return b"".join(struct.pack("<I", w | (0, 1, 2, 3, 4, 5, 8, 9)[register]) for w in words)
    high, low = divmod((7, 6, 2, 10, 8, 9, 0, 1)[register], 8)
    if name == "constant":
        return struct.pack("<BBI", 0x40 | high, 0xB8 | low, value)
    opcode, base = {"address": (0x8D, 0x05), "load": (0x8B, 0x83), "store": (0x89, 0x83)}[name]
    value -= 7 if name == "address" else 0
    return struct.pack("<BBBi", 0x48 | high << 2, opcode, base | low << 3, value)
