// The stub for aarch64. stub-x86_64.s says what it does. Its only platform has a loader of its own,
// so it leaves out what lets valgrind read the host's.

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
    strb    wzr, [sp, x0]
    sub     x22, x19, 64            // the pipe's two ends, then the child's status
    mov     w0, 0x7f00
    str     w0, [x22, 8]
    mov     x0, x22
    mov     x1, 0x80000             // O_CLOEXEC
    mov     x8, 59                  // pipe2
    bl      checked
    mov     x0, 17                  // SIGCHLD
    mov     x1, 0
    mov     x8, 220                 // clone, as fork
    bl      checked
    mov     x25, x0
    ldr     w0, [x22, 4]
    cbnz    x25, listen
    mov     x1, 1
    mov     x2, 0
    mov     x8, 24                  // dup3, which fails if the pipe has that number already
    svc     0
    mov     x0, 1
    mov     x1, 2                   // F_SETFD, for that case
    mov     x8, 25                  // fcntl
    bl      checked
    adr     x5, text
    mov     x6, sp                  // four more arguments, in front of argv
    stp     x5, x6, [x19, -8]
    adr     x0, sh
    adr     x6, dash_c
    stp     x0, x6, [x19, -24]
    sub     x1, x19, 24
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
leave:
    mov     x8, 93                  // exit
    svc     0

listen:
    mov     x8, 57                  // close
    svc     0
    mov     x1, 0x800000
    bl      allocate
    mov     x23, x0                 // the reply's start
    mov     x24, x0                 // and its end
1:  ldr     w0, [x22]
    mov     x1, x24
    add     x2, x23, 0x800000
    sub     x2, x2, x24
    mov     x8, 63                  // read
    bl      checked
    add     x24, x24, x0
    cbnz    x0, 1b
    ldr     w0, [x22]
    mov     x8, 57                  // close
    svc     0
    mov     x0, x25
    add     x1, x22, 8
    mov     x2, 0
    mov     x3, 0
    mov     x8, 260                 // wait4
    svc     0
    ldrb    w0, [x22, 8]
    tst     w0, 0x7f                // a signal ended it
    b.ne    fail
    ldrb    w0, [x22, 9]
    cmp     x23, x24                // with no reply, its exit status is ours
    b.eq    leave

    sub     x9, sp, 1024            // room for a new argc, argv, envp and auxv
    mov     x1, x23
1:  sub     x9, x9, 8
    bl      skip
    cmp     x1, x24
    b.lo    1b
    mov     x1, x21
1:  sub     x9, x9, 8
    ldr     x0, [x1], 8
    cbnz    x0, 1b
    and     sp, x9, -16
    mov     x1, x23
1:  ldrb    w2, [x1]
    bl      skip
    cbnz    w2, 1b
    mov     x25, x1                 // the file
    bl      skip
    mov     x2, 0
    add     x9, sp, 8
1:  str     x1, [x9], 8             // argv
    add     x2, x2, 1
    bl      skip
    cmp     x1, x24
    b.lo    1b
    str     x2, [sp]
    str     xzr, [x9], 8
    mov     x22, x9
    mov     w6, '='
given:                              // keep each given variable that no change names
    ldr     x2, [x21], 8
    mov     x1, x23
    cbz     x2, changes
compare:
    ldrb    w0, [x1]
    cbz     w0, keep
    mov     x3, 0
1:  ldrb    w0, [x1, x3]
    cmp     w0, 0
    csel    w0, w6, w0, eq
    ldrb    w4, [x2, x3]
    cmp     w0, w4
    b.ne    2f
    add     x3, x3, 1
    cmp     w0, w6
    b.ne    1b
    b       given
2:  bl      skip
    b       compare
keep:
    str     x2, [x9], 8
    b       given
changes:                            // add each change that has a value
    ldrb    w0, [x1]
    cbz     w0, finish
    str     x1, [x9]
1:  ldrb    w0, [x1], 1
    cbz     w0, changes
    cmp     w0, w6
    b.ne    1b
    add     x9, x9, 8
    bl      skip
    b       changes
finish:
    str     xzr, [x9], 8
1:  ldp     x0, x1, [x21], 16       // auxv
    stp     x0, x1, [x9], 16
    cbnz    x0, 1b
    ldrb    w0, [x25]
    cbz     w0, start
    mov     x0, x25
    add     x1, sp, 8
    mov     x21, x22
    b       execute

skip:                               // past the string at x1
    ldrb    w0, [x1], 1
    cbnz    w0, skip
    ret

allocate:                           // x1 bytes
    mov     x0, 0
    mov     x2, 3                   // PROT_READ | PROT_WRITE
    mov     x3, 0x22                // MAP_PRIVATE | MAP_ANONYMOUS
    mov     x4, -1
    mov     x5, 0
    mov     x8, 222                 // mmap
    b       checked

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
    mov     x1, 0x400000            // room for it
    bl      allocate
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
//= f3030091740240f9750e148bb5420091ff0b40d19f0e00f123010054600a40f9211c001002144038231440385f00036b
//= 6100005482ffff359d000014600c8092811b0030e2030091030082d2c80980d221000094ff6b2038760201d100e08f52
//= c00a00b9e00316aa0101a0d2680780d219000094200280d2010080d2881b80d215000094f90300aac00640b9b90300b5
//= 210080d2020080d2080380d2010000d4200080d2410080d2280380d20a000094051b0010e6030091659a3fa920180010
//= 46180010609a3ea9616200d1e20315aaa81b80d2010000d44000f8b7c0035fd6400080d221170070a20880d2080880d2
//= 010000d4e00f80d2a80b80d2010000d4280780d2010000d40110a0d261000094f70300aaf80300aac00240b9e10318aa
//= e2026091420018cbe80780d2eaffff971803008b20ffffb5c00240b9280780d2010000d4e00319aac1220091020080d2
//= 030080d2882080d2010000d4c02240391f180072e1fbff54c0264039ff0218eb40fcff54e90310d1e10317aa292100d1
//= 410000943f0018eba3ffff54e10315aa292100d1208440f8c0ffffb53fed7c92e10317aa2200403937000094c2ffff35
//= f90301aa34000094020080d2e9230091218500f8420400912f0000943f0018eb83ffff54e20300f93f8500f8f60309aa
//= a6078052a28640f8e10317aa420200b420004039c0010034030080d2206863381f000071c000801a446863381f00046b
//= a1000054630400911f00066b01ffff54f1ffff1718000094f2ffff17228500f8edffff172000403920010034210100f9
//= 2014403880ffff341f00066ba1ffff54292100910c000094f7ffff173f8500f8a006c1a8200581a8c0ffffb520034039
//= 80ecff34e00319aae1230091f50316aa93ffff1720144038e0ffff35c0035fd6000080d2620080d2430480d204008092
//= 050080d2c81b80d28bffff17a08640f8e0ffffb5a006c1a81f1800f13a009a9a1f2400f1bb029b9a60ffffb55a0700d1
//= 600c8092610e40f9020080d2080780d27dffff97f60300aae1030091020082d2e80780d278ffff970108a0d2e5ffff97
//= f70300aaf81340f9f863388bf9734079002740291f040071a1020054038740a9020342a90000018b1f0050f1a8edff54
//= 2100178b89000836e00316aa680880d20a00001426001a8a200006cb4100068b650006cb22017ed3420040b2430280d2
//= e40316aac81b80d25bffff9718e3009139070071e1fcff54e00316aa280780d2010000d4f00f40f91002178b70831ff8
//= 940a00d17f420091f40300f9000080d200021fd62d2d73746f72652d6c6f6164002f70726f632f73656c662f65786500
//= 2f62696e2f7368002d630063616e6e6f742073746172743a20746869732070726f6772616d206e65656473202f70726f
//= 632c20616e6420746865207472656520746861742069742063616d6520696e0a
