# The stub: a program of a few hundred bytes that takes the name of an ELF program.
#
# A script cannot do that: it loses argv[0], and /proc/self/exe then names the loader.
#
#   STUB --store-load LOADER ARG...   runs the loader inside this process, as `LOADER ARG...`
#   STUB ARG...                       if `text` is /NAME, starts NAME in the stub's directory
#                                     else starts `sh -c text STUB argv[0] ARG...`
#
# stub.py puts ELF headers before the code, and `text` after it.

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
    lea     (%rsp,%rax), %rdi
    movb    $0, (%rdi)
    lea     text(%rip), %rsi
    cmpb    $'/', (%rsi)
    je      beside
    mov     %rsp, (%rbp)            # four more arguments, in front of argv
    mov     %rsi, -8(%rbp)
    lea     dash_c(%rip), %rax
    mov     %rax, -16(%rbp)
    lea     sh(%rip), %rdi
    mov     %rdi, -24(%rbp)
    lea     -24(%rbp), %rsi
    jmp     execute
beside:
    dec     %rdi
    cmpb    $'/', (%rdi)
    jne     beside
1:  lodsb
    stosb
    test    %al, %al
    jnz     1b
    mov     %rsp, %rdi
    lea     8(%rbp), %rsi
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
    mov     $60, %eax               # exit
    syscall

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
    xor     %edi, %edi
    mov     $0x400000, %esi
    mov     $3, %edx                # PROT_READ | PROT_WRITE
    mov     $0x22, %r10d            # MAP_PRIVATE | MAP_ANONYMOUS
    or      $-1, %r8
    xor     %r9d, %r9d
    mov     $9, %eax                # mmap room for it
    call    checked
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
    mov     %r12, %rdi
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
#= 4889e5488b45004c8d7cc5104881ec002000004883f8037218488b7510488d3db4010000b90d000000f3a60f84990000
#= 00488d3dad0100004889e6ba00100000b859000000e854000000488d3c04c60700488d35ec010000803e2f7424488965
#= 00488975f8488d0590010000488945f0488d3d7d01000048897de8488d75e8eb1548ffcf803f2f75f8acaa84c075fa48
#= 89e7488d75084c89fab83b0000000f054885c07801c3bf02000000488d354d010000ba45000000b8010000000f05bf7f
#= 000000b83c0000000f05488b7d1831f6b802000000e8c4ffffff4989c44889c74889e6ba0010000031c0e8afffffff31
#= ffbe00004000ba0300000041ba220000004983c8ff4531c9b809000000e88cffffff4989c5488b5c24204801e3440fb7
#= 742438833b017569488b7b10488b43284801f8483d000040000f8767ffffff4c01ef488b53204c8b5308f6430402740d
#= 4889fe4c89e7b811000000eb2f89f825ff0f00004829c7488d34024d89d14929c18b530483e2018d14950100000041ba
#= 120000004d89e0b809000000e80dffffff4883c33841ffce75894c89e7b8030000000f054c036c24184983c70849837f
#= f80075f54983c71049837ff00975f54d896ff8488b45004883e802488d65104889042431d241ffe52d2d73746f72652d
#= 6c6f6164002f70726f632f73656c662f657865002f62696e2f7368002d630063616e6e6f742073746172743a20746869
#= 732070726f6772616d206e65656473202f70726f632c20616e6420746865207472656520746861742069742063616d65
#= 20696e0a
