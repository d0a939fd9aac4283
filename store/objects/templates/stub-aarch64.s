// The stub for aarch64. stub-x86_64.s says what it does.

start:
    mov     x19, sp                 // argc, argv, envp, auxv
    ldr     x20, [x19]
    add     x21, x19, x20, lsl 3
    add     x21, x21, 16            // envp
    sub     sp, sp, 8192            // a buffer
    cmp     x20, 3
    b.lo    hand_over
    ldr     x0, [x19, 16]
    adr     x1, flag
1:  ldrb    w2, [x0], 1
    ldrb    w3, [x1], 1
    cmp     w2, w3
    b.ne    hand_over
    cbnz    w2, 1b
    b       load

hand_over:
    mov     x0, -100                // AT_FDCWD
    adr     x1, self
    mov     x2, sp
    mov     x3, 4096
    mov     x8, 78                  // readlinkat
    bl      checked
    add     x4, sp, x0
    strb    wzr, [x4]
    adr     x5, text
    ldrb    w6, [x5]
    cmp     w6, '/'
    b.eq    beside
    mov     x6, sp                  // four more arguments, in front of argv
    stp     x5, x6, [x19, -8]
    adr     x0, sh
    adr     x6, dash_c
    stp     x0, x6, [x19, -24]
    sub     x1, x19, 24
    b       execute
beside:
    ldrb    w6, [x4, -1]!
    cmp     w6, '/'
    b.ne    beside
1:  ldrb    w6, [x5], 1
    strb    w6, [x4], 1
    cbnz    w6, 1b
    mov     x0, sp
    add     x1, x19, 8
execute:
    mov     x2, x21
    mov     x8, 221                 // execve, which returns only if it fails
checked:
    svc     0
    tbnz    x0, 63, fail
    ret
fail:
    mov     x0, 2
    adr     x1, message
    mov     x2, text - message
    mov     x8, 64                  // write
    svc     0
    mov     x0, 127
    mov     x8, 93                  // exit
    svc     0

load:
1:  ldr     x0, [x21], 8            // past envp
    cbnz    x0, 1b
1:  ldp     x0, x1, [x21], 16
    cmp     x0, 6                   // AT_PAGESZ, which differs between kernels
    csel    x26, x1, x26, eq
    cmp     x0, 9                   // AT_ENTRY
    csel    x27, x21, x27, eq
    cbnz    x0, 1b
    sub     x26, x26, 1
    mov     x0, -100
    ldr     x1, [x19, 24]
    mov     x2, 0
    mov     x8, 56                  // openat
    bl      checked
    mov     x22, x0
    mov     x1, sp
    mov     x2, 4096
    mov     x8, 63                  // read the loader's headers
    bl      checked
    mov     x0, 0
    mov     x1, 0x400000
    mov     x2, 3                   // PROT_READ | PROT_WRITE
    mov     x3, 0x22                // MAP_PRIVATE | MAP_ANONYMOUS
    mov     x4, -1
    mov     x5, 0
    mov     x8, 222                 // mmap room for it
    bl      checked
    mov     x23, x0
    ldr     x24, [sp, 32]           // e_phoff
    add     x24, sp, x24
    ldrh    w25, [sp, 56]           // e_phnum
segment:
    ldp     w0, w9, [x24]           // p_type, p_flags
    cmp     w0, 1                   // PT_LOAD
    b.ne    next
    ldp     x3, x1, [x24, 8]        // p_offset, p_vaddr
    ldp     x2, x0, [x24, 32]       // p_filesz, p_memsz
    add     x0, x0, x1
    cmp     x0, 0x400000
    b.hi    fail
    add     x1, x1, x23
    tbz     w9, 1, map              // PF_W
    mov     x0, x22
    mov     x8, 67                  // pread data, which leaves .bss zero
    b       fill
map:
    and     x6, x1, x26
    sub     x0, x1, x6
    add     x1, x2, x6
    sub     x5, x3, x6
    ubfiz   x2, x9, 2, 1            // PROT_READ, and PROT_EXEC for PF_X
    orr     x2, x2, 1
    mov     x3, 0x12                // MAP_PRIVATE | MAP_FIXED
    mov     x4, x22
    mov     x8, 222                 // mmap code and constants
fill:
    bl      checked
next:
    add     x24, x24, 56
    subs    w25, w25, 1
    b.ne    segment
    mov     x0, x22
    mov     x8, 57                  // close
    svc     0
    ldr     x16, [sp, 24]           // e_entry
    add     x16, x16, x23
    str     x16, [x27, -8]          // AT_ENTRY tells the loader that it is the program
    sub     x20, x20, 2             // drop two arguments
    add     sp, x19, 16
    str     x20, [sp]
    mov     x0, 0
    br      x16

flag:       .asciz  "--store-load"
self:       .asciz  "/proc/self/exe"
sh:         .asciz  "/bin/sh"
dash_c:     .asciz  "-c"
message:    .ascii  "cannot start: this program needs /proc, and the tree that it came in\n"
text:

// The above, assembled, as there is no assembler before the first import. A test compares the two.
//= f3030091740240f9750e148bb5420091ff0b40d19f0e00f123010054600a40f9610e001002144038231440385f00036b
//= 6100005482ffff3529000014600c8092c10d0030e2030091030082d2c80980d218000094e463208b9f000039e50f0010
//= a6004039dfbc007100010054e6030091659a3fa9a00c0010c60c0010609a3ea9616200d10900001486fc5f38dfbc0071
//= c1ffff54a614403886140038c6ffff35e003009161220091e20315aaa81b80d2010000d44000f8b7c0035fd6400080d2
//= 810a0070a20880d2080880d2010000d4e00f80d2a80b80d2010000d4a08640f8e0ffffb5a006c1a81f1800f13a009a9a
//= 1f2400f1bb029b9a60ffffb55a0700d1600c8092610e40f9020080d2080780d2e8ffff97f60300aae1030091020082d2
//= e80780d2e3ffff97000080d20108a0d2620080d2430480d204008092050080d2c81b80d2dbffff97f70300aaf81340f9
//= f863388bf9734079002740291f040071a1020054038740a9020342a90000018b1f0050f148faff542100178b89000836
//= e00316aa680880d20a00001426001a8a200006cb4100068b650006cb22017ed3420040b2430280d2e40316aac81b80d2
//= c0ffff9718e3009139070071e1fcff54e00316aa280780d2010000d4f00f40f91002178b70831ff8940a00d17f420091
//= f40300f9000080d200021fd62d2d73746f72652d6c6f6164002f70726f632f73656c662f657865002f62696e2f736800
//= 2d630063616e6e6f742073746172743a20746869732070726f6772616d206e65656473202f70726f632c20616e642074
//= 6865207472656520746861742069742063616d6520696e0a
