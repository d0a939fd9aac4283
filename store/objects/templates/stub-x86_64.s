# The stub: a program of about a kilobyte that takes the name of an ELF program.
#
# A script cannot do that: it loses argv[0], and /proc/self/exe then names the loader.
#
#   STUB --store-load LOADER ARG...   runs the loader inside this process, as `LOADER ARG...`
#   STUB ARG...                       runs `sh -c text STUB argv[0] ARG...` as a child, and starts
#                                     the program that the child names on its standard output
#
# That reply is a series of strings, each ended by a NUL: the changes to the environment, as
# NAME=VALUE or as a NAME to unset; an empty string; the file to execute; and its argv. If the file
# is empty, the stub begins again with that argv. The rest of the environment never meets the shell.
#
# elf_stub.py puts ELF headers before the code, and `text` after it.

start:
    mov     %rsp, %rbp              # argc, argv, envp, auxv
    mov     (%rbp), %rax
    lea     16(%rbp,%rax,8), %r15   # envp
    sub     $8192, %rsp             # a buffer
    cmp     $3, %rax
    jb      hand_over
    mov     16(%rbp), %rsi
    lea     flag(%rip), %rdi
    mov     $13, %ecx
    repe cmpsb
    je      load

hand_over:
    lea     self(%rip), %rdi
    mov     %rsp, %rsi
    mov     $4096, %edx
    mov     $89, %eax               # readlink
    call    checked
    movb    $0, (%rsp,%rax)
    lea     4104(%rsp), %rbx        # the pipe's two ends, then the child's status
    movl    $0x7f00, 8(%rbx)
    mov     %rbx, %rdi
    mov     $0x80000, %esi          # O_CLOEXEC
    mov     $293, %eax              # pipe2
    call    checked
    mov     $57, %eax               # fork
    call    checked
    mov     4(%rbx), %edi
    mov     %rax, %r14
    test    %rax, %rax
    jnz     listen
    mov     $1, %esi
    mov     $33, %eax               # dup2
    call    checked
    mov     $1, %edi
    mov     $2, %esi                # F_SETFD, as the pipe may have had that number already
    xor     %edx, %edx
    mov     $72, %eax               # fcntl
    syscall
    mov     %rsp, (%rbp)            # four more arguments, in front of argv
    lea     text(%rip), %rax
    mov     %rax, -8(%rbp)
    lea     dash_c(%rip), %rax
    mov     %rax, -16(%rbp)
    lea     sh(%rip), %rdi
    mov     %rdi, -24(%rbp)
    lea     -24(%rbp), %rsi
execute:
    mov     %r15, %rdx
    mov     $59, %eax               # execve, which returns only if it fails
checked:
    syscall
    test    %rax, %rax
    js      fail
    ret
fail:
    mov     $2, %edi
    lea     message(%rip), %rsi
    mov     $text - message, %edx
    mov     $1, %eax                # write
    syscall
    mov     $127, %edi
leave:
    mov     $60, %eax               # exit
    syscall

listen:
    mov     $3, %eax                # close
    syscall
    mov     $0x800000, %esi         # more than the kernel takes for arguments and environment
    call    allocate
    mov     %rax, %r12              # the reply's start
    mov     %rax, %r13              # and its end
1:  mov     (%rbx), %edi
    mov     %r13, %rsi
    lea     0x800000(%r12), %rdx
    sub     %r13, %rdx
    xor     %eax, %eax              # read
    call    checked
    add     %rax, %r13
    test    %rax, %rax
    jnz     1b
    mov     $3, %eax                # close
    syscall
    mov     %r14, %rdi
    lea     8(%rbx), %rsi
    xor     %edx, %edx
    xor     %r10d, %r10d
    mov     $61, %eax               # wait4, which fails if SIGCHLD is ignored
    syscall
    movzbl  9(%rbx), %edi
    testb   $0x7f, 8(%rbx)          # a signal ended it
    jnz     fail
    cmp     %r12, %r13              # with no reply, its exit status is ours
    je      leave

    mov     %r12, %rsi              # room for a new argc, argv, envp and auxv
1:  push    %rax
    call    skip
    cmp     %r13, %rsi
    jb      1b
    mov     %r15, %rsi
1:  lodsq
    push    %rax
    test    %rax, %rax
    jnz     1b
    sub     $1024, %rsp
    and     $-16, %rsp
    mov     %r12, %rsi
1:  mov     (%rsi), %dl
    call    skip
    test    %dl, %dl
    jnz     1b
    mov     %rsi, %r14              # the file
    call    skip
    movq    $0, (%rsp)
    lea     8(%rsp), %rdi
1:  mov     %rsi, %rax              # argv
    stosq
    incq    (%rsp)
    call    skip
    cmp     %r13, %rsi
    jb      1b
    xor     %eax, %eax
    stosq
    mov     %rdi, %rbx
given:                              # keep each given variable that no change names
    mov     (%r15), %rdx
    add     $8, %r15
    mov     %r12, %rsi
    test    %rdx, %rdx
    jz      changes
compare:
    cmpb    $0, (%rsi)
    je      keep
    xor     %ecx, %ecx
1:  mov     (%rsi,%rcx), %al
    test    %al, %al
    jnz     2f
    mov     $'=', %al
2:  cmp     (%rdx,%rcx), %al
    jne     3f
    inc     %ecx
    cmp     $'=', %al
    jne     1b
    jmp     given
3:  call    skip
    jmp     compare
keep:
    mov     %rdx, %rax
    stosq
    jmp     given
changes:                            # add each change that has a value
    cmpb    $0, (%rsi)
    je      finish
    mov     %rsi, (%rdi)
1:  lodsb
    test    %al, %al
    jz      changes
    cmp     $'=', %al
    jne     1b
    add     $8, %rdi
    call    skip
    jmp     changes
finish:
    xor     %eax, %eax
    stosq
    mov     %r15, %rsi
1:  cmpq    $0, (%rsi)              # auxv
    movsq
    movsq
    jne     1b
    cmpb    $0, (%r14)
    je      start
    mov     %r14, %rdi
    lea     8(%rsp), %rsi
    mov     %rbx, %r15
    jmp     execute

skip:                               # past the string at %rsi
    lodsb
    test    %al, %al
    jnz     skip
    ret

allocate:                           # %rsi bytes
    xor     %edi, %edi
    mov     $3, %edx                # PROT_READ | PROT_WRITE
    mov     $0x22, %r10d            # MAP_PRIVATE | MAP_ANONYMOUS
    or      $-1, %r8
    xor     %r9d, %r9d
    mov     $9, %eax                # mmap
    jmp     checked

load:
    mov     24(%rbp), %rdi
    xor     %esi, %esi
    mov     $2, %eax                # open
    call    checked
    mov     %rax, %r12
    mov     %rax, %rdi
    mov     %rsp, %rsi
    mov     $4096, %edx
    xor     %eax, %eax              # read the loader's headers
    call    checked
    mov     $0x400000, %esi         # room for it
    call    allocate
    mov     %rax, %r13
    mov     32(%rsp), %rbx          # e_phoff
    add     %rsp, %rbx
    movzwl  56(%rsp), %r14d         # e_phnum
segment:
    cmpl    $1, (%rbx)              # PT_LOAD
    jne     next
    mov     16(%rbx), %rdi          # p_vaddr
    mov     40(%rbx), %rax          # p_memsz
    add     %rdi, %rax
    cmp     $0x400000, %rax
    ja      fail
    add     %r13, %rdi
    mov     32(%rbx), %rdx          # p_filesz
    mov     8(%rbx), %r10           # p_offset
    testb   $2, 4(%rbx)             # PF_W
    jz      map
    mov     %rdi, %rsi
    mov     %r12, %rdi
    mov     $17, %eax               # pread data, which leaves .bss zero
    jmp     fill
map:
    mov     %edi, %eax
    and     $0xfff, %eax
    sub     %rax, %rdi
    lea     (%rdx,%rax), %rsi
    mov     %r10, %r9
    sub     %rax, %r9
    mov     4(%rbx), %edx           # PROT_READ, and PROT_EXEC for PF_X
    and     $1, %edx
    lea     1(,%rdx,4), %edx
    mov     $0x12, %r10d            # MAP_PRIVATE | MAP_FIXED
    mov     %r12, %r8
    mov     $9, %eax                # mmap code and constants
fill:
    call    checked
next:
    add     $56, %rbx
    dec     %r14d
    jnz     segment
    mov     8(%rbp), %rax           # valgrind reads the loader's symbols once it sees it mapped
    cmpw    $'+', (%rax)            # writable, and stops if there are none. argv[0] = + asks for it.
    jne     1f
    xor     %edi, %edi
    mov     $0x400000, %esi
    mov     $3, %edx                # PROT_READ | PROT_WRITE
    mov     $2, %r10d               # MAP_PRIVATE
    mov     %r12, %r8
    xor     %r9d, %r9d
    mov     $9, %eax                # mmap
    syscall
1:  mov     %r12, %rdi
    mov     $3, %eax                # close
    syscall
    add     24(%rsp), %r13          # e_entry
1:  add     $8, %r15                # past envp
    cmpq    $0, -8(%r15)
    jne     1b
1:  add     $16, %r15               # AT_ENTRY tells the loader that it is the program
    cmpq    $9, -16(%r15)
    jne     1b
    mov     %r13, -8(%r15)
    mov     (%rbp), %rax            # drop two arguments
    sub     $2, %rax
    lea     16(%rbp), %rsp
    mov     %rax, (%rsp)
    xor     %edx, %edx
    jmp     *%r13

flag:       .asciz  "--store-load"
self:       .asciz  "/proc/self/exe"
sh:         .asciz  "/bin/sh"
dash_c:     .asciz  "-c"
message:    .ascii  "cannot start: this program needs /proc, and the tree that it came in\n"
text:

# The above, assembled, as there is no assembler before the first import. A test compares the two.
#= 4889e5488b45004c8d7cc5104881ec002000004883f8037218488b7510488d3d62030000b90d000000f3a60f84370200
#= 00488d3d5b0300004889e6ba00100000b859000000e88d000000c6040400488d9c2408100000c74308007f00004889df
#= be00000800b825010000e868000000b839000000e85e0000008b7b044989c64885c0757fbe01000000b821000000e844
#= 000000bf01000000be0200000031d2b8480000000f0548896500488d0541030000488945f8488d05ee020000488945f0
#= 488d3ddb02000048897de8488d75e84c89fab83b0000000f054885c07801c3bf02000000488d35c2020000ba45000000
#= b8010000000f05bf7f000000b83c0000000f05b8030000000f05be00008000e8360100004989c44989c58b3b4c89ee49
#= 8d9424000080004c29ea31c0e8a6ffffff4901c54885c075e1b8030000000f054c89f7488d730831d24531d2b83d0000
#= 000f050fb67b09f643087f75824d39e5749a4c89e650e8d90000004c39ee72f54c89fe48ad504885c075f84881ec0004
#= 00004883e4f04c89e68a16e8b400000084d275f54989f6e8a800000048c7042400000000488d7c24084889f048ab48ff
#= 0424e88d0000004c39ee72ed31c048ab4889fb498b174983c7084c89e64885d2742b803e00741f31c98a040e84c07502
#= b03d3a040a7508ffc13c3d75ecebd4e850000000ebdc4889d048abebc6803e007417488937ac84c074f33c3d75f74883
#= c708e82d000000ebe431c048ab4c89fe48833e0048a548a575f641803e000f84ccfdffff4c89f7488d7424084989dfe9
#= 8bfeffffac84c075fbc331ffba0300000041ba220000004983c8ff4531c9b809000000e96ffeffff488b7d1831f6b802
#= 000000e85ffeffff4989c44889c74889e6ba0010000031c0e84afeffffbe00004000e8b3ffffff4989c5488b5c242048
#= 01e3440fb7742438833b017569488b7b10488b43284801f8483d000040000f871bfeffff4c01ef488b53204c8b5308f6
#= 430402740d4889fe4c89e7b811000000eb2f89f825ff0f00004829c7488d34024d89d14929c18b530483e2018d149501
#= 00000041ba120000004d89e0b809000000e8c1fdffff4883c33841ffce7589488b45086683382b751f31ffbe00004000
#= ba0300000041ba020000004d89e04531c9b8090000000f054c89e7b8030000000f054c036c24184983c70849837ff800
#= 75f54983c71049837ff00975f54d896ff8488b45004883e802488d65104889042431d241ffe52d2d73746f72652d6c6f
#= 6164002f70726f632f73656c662f657865002f62696e2f7368002d630063616e6e6f742073746172743a207468697320
#= 70726f6772616d206e65656473202f70726f632c20616e6420746865207472656520746861742069742063616d652069
#= 6e0a
