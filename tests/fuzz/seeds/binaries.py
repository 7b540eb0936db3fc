"""ELF files of a few kilobytes, in the shapes that compilers and linkers give them."""

import random
import struct
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
TIGHT = "-nostdlib -fuse-ld=lld -Wl,-z,max-page-size=16,-z,norelro,--build-id,-e,_start -o out"
COMPILE = f"-O2 -fPIC -shared {TIGHT} -fdebug-prefix-map=$PWD=/src program.c"
X86 = "clang --target=x86_64-linux-gnu"
ARM = "clang --target=aarch64-linux-gnu"
NO_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
SEPARATE = "objcopy --only-keep-debug out other && strip out"
GO = [
    f"{X86} -static -s {TIGHT} -DVERSION={version} -DVERSION_MAGIC={magic} go.S"
    for version, magic in ((16, "0xfffffffa"), (18, "0xfffffff0"), (20, "0xfffffff1"))
]


def build(commands):
    """The file `out`, and after it any file `other`."""
    with tempfile.TemporaryDirectory() as folder:
        for source in ("program.c", "go.S", "expressions.S"):
            Path(folder, source).symlink_to(HERE / source)
        subprocess.run(commands, shell=True, cwd=folder, check=True)
        files = [path for path in (Path(folder, "out"), Path(folder, "other")) if path.exists()]
        return b"".join(path.read_bytes() + bytes(-path.stat().st_size % 8) for path in files)


def elf():
    for commands in (
        f"gcc -g -Wl,-soname,linux-vdso.so.1 {COMPILE}",
        f"gcc -gdwarf-4 -flto -fuse-ld=bfd {COMPILE.replace('-fuse-ld=lld', '')}",
        f"gcc -gdwarf-2 {COMPILE} && {SEPARATE} && objcopy --add-gnu-debuglink=other out",
        f"gcc -gdwarf-4 {COMPILE} && cp out twin && dwz -m other out twin",
        f"gcc -gdwarf-4 -gsplit-dwarf {COMPILE} && mv *.dwo other",
        f"gcc -g {COMPILE} && objcopy --compress-debug-sections=zlib-gnu out",
        f"gcc -g {COMPILE} && objcopy --compress-debug-sections=zstd out",
        f"gcc {COMPILE} && {SEPARATE} && xz other && objcopy"
        " --add-section .gnu_debugdata=other.xz out",
        f"{X86} -g -gdwarf64 -fcf-protection -ffunction-sections {COMPILE}",
        f"{X86} -g -gsplit-dwarf {COMPILE} && llvm-dwp *.dwo -o other",
        f"{ARM} -g -gz -Wl,-soname,linux-vdso.so.1 {COMPILE}",
        f"clang --target=i386-linux-gnu -gdwarf-4 {COMPILE}",
        *GO,
    ):
        yield build(commands)


def with_stack(binary):
    """Adds what unwind_fuzz.c takes for a stack: return addresses, other code, and links."""
    headers, count = struct.unpack_from("<Q16xH", binary, 32)
    code = range(len(binary))
    for header in range(count if binary[4] == 2 else 0):
        kind, flags, start, size = struct.unpack_from("<IIQ16xQ", binary, headers + 56 * header)
        code = range(start, start + size) if kind == 1 and flags & 1 else code
    returns = [at for at in code if binary[at - 5] == 0xE8 or binary[at - 1] & 0xFC == 0x94]
    chance = random.Random(1)
    words = [2 * chance.choice(code[::4]) + 1 for _ in range(16)]
    for at in range(16, 128):
        words.append(2 * chance.choice(returns or code) + 1 if at % 3 else 2 * (at + 3))
    words[5] = words[22] = 0xFFF1  # past the file, in generated code
    return binary + struct.pack("<128H", *words)


def unwind():
    for commands in (
        f"gcc {COMPILE}",
        f"gcc -DOLD_PYTHON {COMPILE}",
        f"{X86} -shared -s {TIGHT} expressions.S",
        f"{X86} {NO_TABLES} -s {COMPILE}",
        f"{X86} {NO_TABLES} -s -fno-omit-frame-pointer {COMPILE} -O0",
        f"{X86} {NO_TABLES} -g1 -Wl,--no-eh-frame-hdr {COMPILE}",
        f"{X86} -s -Wl,--no-eh-frame-hdr {COMPILE}",
        f"{ARM} -s -mbranch-protection=standard {COMPILE}",
        f"{ARM} {NO_TABLES} -s {COMPILE}",
        f"clang --target=i386-linux-gnu -s {COMPILE}",
        *GO,
    ):
        yield with_stack(build(commands))
