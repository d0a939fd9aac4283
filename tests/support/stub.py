"""Compile the stub with a platform's pinned gcc, to compare it with the committed machine code."""

from pathlib import Path

from store.base.templates import template_path
from store.objects.launch.elf_stub import stub_code

# The code is put at any address, with no loader to fix it up, and `text` follows it.
BUILD = """
echo 'SECTIONS { .text : { *(.entry) *(.text*) *(.rodata*) text = .; } }' >stub.ld
model=; [ $(uname -m) = x86_64 ] || model=-mcmodel=tiny
gcc -c -Os -Wall -Werror -ffreestanding -fPIE -fno-stack-protector -fno-asynchronous-unwind-tables \
    $model stub.c
ld -T stub.ld stub.o -o stub
objcopy -O binary -j .text stub $out/code
"""


def assert_stub_matches_its_source(store, processor, *options):
    source = Path(template_path("objects", "stub.c")).read_bytes()
    store.recipe("stub", BUILD, files={"stub.c": source}, tools=["gcc"])
    code = (store.realise("stub", *options) / "code").read_bytes()
    lines = code.hex("\n", -48)
    assert code == stub_code(processor), f"stub-{processor}.hex must hold:\n{lines}"
