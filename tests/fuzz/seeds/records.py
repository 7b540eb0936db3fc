"""The kernel's records, JITs' files, packs, and what people type."""

import io
import struct
import tarfile

LOST, COMM, EXIT, THROTTLE, UNTHROTTLE, FORK, SAMPLE, MMAP2, SWITCH = 2, 3, 4, 5, 6, 7, 9, 10, 14
USER, SWITCH_OUT = 2, 1 << 13


def words(*values):
    return struct.pack(f"<{len(values)}Q", *(value % 2**64 for value in values))


def ring(start, records):
    data = b""
    for time, (kind, misc, event, body) in enumerate(records, 1):
        who = struct.pack("<IIQQQ", 7, 7, time * 10**6, event, 0)
        body = who + body if kind == SAMPLE else body + who
        data += struct.pack("<IHH", kind, misc, 8 + len(body)) + body
    return struct.pack("<HH", start, len(data)) + data


def perf():
    """See the options in perf_fuzz.c."""
    for options in (0, 1 | 2 | 8, 4 | 16 | 32, 64):
        chain = words(3, -128, 100, 200) if options & 1 else b""
        sample = chain + words(2, *range(33 if options & 64 else 17), 16, 1, 2, 16, 30, 0x142)
        task = struct.pack("<4IQ", 7, 1, 7, 1, 0)
        mapping = words(7 << 32 | 7, 4096, 4096, 0, 8, 1, 0, 5) + b"/bin/sh\0"
        first = [(FORK, 0, 9, task), (COMM, SWITCH_OUT, 8, words(7 << 32 | 7) + b"program\0")]
        first += [(MMAP2, 0, 8, mapping), (SAMPLE, USER, 8, sample), (SWITCH, SWITCH_OUT, 8, b"")]
        first += [(SWITCH, 0, 8, b""), (EXIT, 0, 8, task)]
        second = [(SAMPLE, 1, 9, words(1000) + sample), (THROTTLE, 0, 8, words(0, 8, 8))]
        second += [(UNTHROTTLE, 0, 8, words(0, 8, 8)), (LOST, 0, 8, words(8, 5))]
        yield struct.pack("<I", options) + ring(3800, first) + ring(0, second)


def code_files():
    yield words(0) + (
        b"1000 20 JS:*'f /a b.js:1:2\n0x1010 0x20 void [A] B::C(class [R]S)[Tier]\r\n"
        b"2000 8 JS:^ file:///a/b.mjs:4:1\n1000 20 stub<1> Alloc<Helper>\n"
    )
    lines = words(4096, 2, 4096, 7) + b"a.js\0" + words(4098, 8) + b"\xff\0"
    load = words(1, 4096, 4096, 4, 0) + b"JS:*f a.js:7:1\0" + b"\x55\x90\x5d\xc3"
    move = words(1, 8192, 4096, 8192, 4, 0)
    dump = struct.pack("<6IQQ", 0x4A695444, 1, 40, 62, 0, 1, 1, 0)
    for time, (kind, body) in enumerate(((2, lines), (0, load), (1, move), (0, load), (3, b""))):
        dump += struct.pack("<IIQ", kind, 16 + len(body), time + 1) + body
    yield words(1) + dump


def packs():
    digest = "0123456789abcdef" * 4
    last_members = (
        (tarfile.PAX_FORMAT, f"r/debug/{digest}/{digest}", tarfile.REGTYPE),
        (tarfile.GNU_FORMAT, f"r/debug/{digest}/{digest}", tarfile.REGTYPE),
        (tarfile.USTAR_FORMAT, f"./r/files/{digest}", tarfile.REGTYPE),
        (tarfile.USTAR_FORMAT, "r/streams", tarfile.DIRTYPE),
        (tarfile.USTAR_FORMAT, "r/index", tarfile.SYMTYPE),
        (tarfile.USTAR_FORMAT, "../index", tarfile.REGTYPE),
    )
    for form, *last in last_members:
        tar = io.BytesIO()
        with tarfile.open(fileobj=tar, mode="w", format=form) as archive:
            for name, kind in (("r/format", b"0"), ("r/streams/0", b"0"), last):
                content = b"sonde result 1\n" if kind == tarfile.REGTYPE else b""
                member = tarfile.TarInfo(name)
                member.type, member.size = kind, len(content)
                archive.addfile(member, io.BytesIO(content))
            end = archive.offset + 1024
        yield tar.getvalue()[:end]


def settings():
    configuration = (
        "\ufeff# all\r\n[system]\r\nall = yes ; why\r\nKeep Last = 10 M\r\nfrequency: 99 Hz\r\n"
        '[web]\nname = "a b"\nmax-size = 1.5GiB\ntrigger = cpu:150%:10s\ntrigger = exit\n'
        "[db]\ncgroup = '/x'\nno_waits = off\ntrigger = task:250ms:Name\n"
    )
    hosts = "\ufeffweb1 # é\r\nme@db:22\r\n\u00a0ssh://me@[::1]:22\r\nWEB1\n"
    yield from (configuration.encode(), hosts.encode(), hosts[1:].encode("utf-16"))
    yield from (b"1.5s-2m", b"500ms", b"100M", b"task:1h:x", b"ssh://me@[::1]:22/", b"a@b.c:22")


def symbol_tables():
    """The kernel's list, and a cached table that lacks only its checksum."""
    yield b"1000 schedule\n1040 tcp_sendmsg\n2000 do_syscall_64\n"
    spans = struct.pack("<QQIiQQIi", 16, 64, 0, -1, 20, 30, 1, 0)
    calls = struct.pack("<8i", 1, 0, 0, -1, 1, 3, 7, 0)
    rows = struct.pack("<QIIQII", 16, 3, 1, 24, 3, 2)
    header = struct.pack("<4s7I", b"tabl", 0, 2, 2, 2, 2, 7, 0)
    yield header + spans + spans + calls + rows + b"\0f\0a.c\0"
