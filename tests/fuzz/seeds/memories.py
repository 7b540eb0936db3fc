"""The memory of a small CPython and a small JVM, as runtime_fuzz.c takes them."""

import re
import struct
from pathlib import Path

from records import words

ORIGIN = 0x10000
PYTHON, HOTSPOT = 2, 3
MOMENTS = 6


class Memory:
    def __init__(self):
        self.data = bytearray(8 * (6 + 6 * MOMENTS + 2))

    def add(self, content, alignment=8):
        self.data += bytes(-len(self.data) % alignment) + content
        return ORIGIN + len(self.data) - len(content)

    def put(self, address, content):
        start = address - ORIGIN
        end = start + len(content)
        self.data[start:end] = content

    def record(self, fields, size=0):
        """`fields` has a word or some bytes for each offset."""
        address = self.add(bytes(size or max(fields) + 16))
        for offset, value in sorted(fields.items()):
            self.put(address + offset, value if isinstance(value, bytes) else words(value))
        return address

    def text(self, text):
        return self.add(text.encode() + b"\0")

    def finish(self, kind, minor, symbols, moments, change):
        registers = [word for moment in (moments * MOMENTS)[:MOMENTS] for word in moment]
        self.put(ORIGIN, words(kind, minor, *symbols, *registers, *change))
        return bytes(self.data)


# As in agentd/runtime/python/layout.c: the interpreter's threads; a thread's id and frame; the
# frame in a C frame; a frame's caller, code and instruction; a code's file, name, first line, lines
# and instructions; the text in a string.
LAYOUTS = {
    9: (8, 176, 24, None, 24, 32, 104, 104, 112, 40, 120, 0, 48),
    10: (8, 176, 24, None, 24, 32, 96, 104, 112, 40, 120, 0, 48),
    11: (16, 152, 56, 8, 48, 32, 56, 112, 128, 72, 136, 184, 48),
    12: (72, 136, 56, 0, 8, 0, 56, 112, 128, 68, 136, 192, 40),
    13: (72, 136, 56, None, 8, 0, 56, 112, 128, 68, 136, 192, 40),
}
PUBLISHED_AT = (9, 24, 23, None, 29, 30, 31, 35, 37, 39, 38, 43, 70)


def python():
    for minor, layout in LAYOUTS.items():
        threads, ident, top, cframe, back, code_at, instruction = layout[:7]
        file, name, first_line, lines, instructions, text = layout[7:]
        memory = Memory()
        kind = memory.record({24: memory.text("code")})
        plain = memory.record({16: 4, 32: 0x64, text: b"main"})
        wide = memory.record({16: 2, 32: 0x28, text + 16: "é€".encode("utf-16-le")})
        table = memory.record({16: 8, 32: b"\xe9\0\xe8\x04\xf0\x01\x02\x80"})
        frame = 0
        for label in (plain, wide, plain):
            fields = {8: kind, 16: 3, file: plain, name: label, first_line: 10, lines: table}
            code = memory.record(fields, 200)
            place = code + instructions + 4 if instructions else 2
            frame = memory.record({back: frame, code_at: code, instruction: place})
        held = frame if cframe is None else memory.record({cframe: frame})
        state = memory.record({ident: 1, top: held})
        interpreters = memory.record({0: memory.record({threads: state})})
        published = {8 * at: offset for at, offset in zip(PUBLISHED_AT, layout) if at}
        runtime = memory.record({0: b"xdebugpy", 168: 8, 264: 70, 352: 16, 360: 8, **published})
        stack = memory.record({0: state})
        moments = [(0, stack, 0, 0, 0, 0)]
        yield memory.finish(
            PYTHON, minor, (interpreters, runtime, 0, 0), moments, (code + name, wide)
        )


class Jvm(Memory):
    """Each field that the agent knows gets a word of its own in its structure."""

    STATICS = "RELEASE_MAJOR RELEASE_PATCH CALL_STUB_RETURN INTERPRETER HEAPS OOP_BASE OOP_SHIFT"
    STATICS = (*STATICS.split(), "COUNTERS", "THREAD_CLASS", "STRING_CLASS")
    FAMILIES = {"CODE": "BLOB", "SOURCE": "CLASS"}
    BLOCK = 256

    def __init__(self, version):
        super().__init__()
        self.version, self.offsets, self.fields, self.types = version, {}, b"", b""
        header = Path("agentd/runtime/hotspot/layout.h").read_text()
        header = header.replace('WELL_KNOWN("', '"vmClasses._klasses[static_cast<int>(vmClassID::')
        fixed = {"BLOCK_SIZEOF": 16, "BODY_SIZEOF": 56, "POOL_SIZEOF": 24, "BLOCK_USED": 8}
        fixed.update(HEAP_MEMORY=0, HEAP_MAP=16, HEAP_SHIFT=32, LIST_DATA=8)
        absent = {"POOL_VERSION", "RELEASE_PATCH" if version == 8 else ""}
        absent.add("CLASS_FIELD_COUNT" if version > 20 else "")
        used = {}
        for field, kind, member in re.findall(r'X\((\w+),[\s\\]*"([^."]+)\.([^ "]*)', header):
            family = field.split("_")[0]
            family = self.FAMILIES.get(family, family)
            static = field in self.STATICS
            used[family] = used.get(family, -8) + 8
            offset = self.add(bytes(8)) if static else fixed.get(field, used[family])
            self.offsets[field] = offset
            member += "_klass_knum)]" if kind == "vmClasses" else ""
            if not member:
                self.types += words(self.text(kind), 0, 0, 0, offset)
            elif field not in absent:
                self.fields += words(self.text(kind), self.text(member), 0, static, offset, offset)

    def make(self, **fields):
        return self.record({self.offsets[name]: value for name, value in fields.items()})

    def set(self, base=0, **fields):
        for name, value in fields.items():
            self.put(base + self.offsets[name], words(value))

    def symbol(self, text):
        return self.add(words(len(text)) + text.encode())

    def numbers(self, *values):
        return bytes(value + (self.version >= 20) for value in values)

    def java_class(self, name, *names):
        """Its pool has `names` from 1 on, and the first two are also its fields."""
        pool = self.add(words(0, 0, 0, 0, *map(self.symbol, names)))
        if self.version > 20:
            table = self.numbers(2, 0, 1, 0, 12, 0, 0, 2, 0, 16, 0, 0)
        else:
            table = struct.pack("<HHIIHHII", 0, 1, 0, 12 << 2, 0, 2, 0, 16 << 2)
        fields = {"CLASS_FIELDS": self.add(bytes(4) + table), "CLASS_FIELD_COUNT": 2}
        holder = self.make(CLASS_NAME=self.symbol(name), CLASS_POOL=pool, SOURCE_NAME=2, **fields)
        self.set(pool, POOL_CLASS=holder)
        return holder, pool

    def method(self, pool):
        body = self.add(bytes(56 + 8) + b"\x01\x11\xff\x04\x06\0\0\0")
        self.set(body, BODY_POOL=pool, BODY_WORDS=9, BODY_FLAGS=1, BODY_CODE_SIZE=8, BODY_NAME=1)
        return self.make(METHOD_BODY=body), body + 56

    def place(self, blob, address):
        return address if 8 < self.version < 23 else address - blob

    def blob(self, name, code, frame_words):
        """Returns its address and its code's."""
        block = self.add(words(0, 1) + bytes(176) + code.ljust(64, b"\x90"), self.BLOCK)
        blob = block + 16
        self.set(blob, BLOB_NAME=name, BLOB_SIZE=240, BLOB_DATA=240, BLOB_FRAME=frame_words)
        self.set(blob, BLOB_CODE=self.place(blob, block + 192))
        return blob, block + 192

    def compile(self, blob, code, method):
        tables = self.add(words(method) + struct.pack("<8i", 10, 4, 0, 0, 20, 1, 0, 0))
        scopes = self.add(b"\0" + self.numbers(0, 1, 3, 1, 1, 2))
        self.set(blob, CODE_METHOD=method, CODE_STUBS=230, CODE_DEOPT=self.place(blob, code + 40))
        if self.version < 23:
            self.set(blob, CODE_PCS=tables + 8 - blob, CODE_PCS_LIMIT=tables + 40 - blob)
            self.set(blob, CODE_SCOPES=self.place(blob, scopes), CODE_METADATA=tables - blob)
        else:
            self.set(blob, CODE_PCS=8, CODE_PCS_LIMIT=tables, CODE_SCOPES=40, CODE_METADATA=tables)

    def thread(self):
        string = self.record({12: self.add(bytes(12) + b"\4\0\0\0main"), 16: 0})
        thread = self.make(THREAD_OBJECT=0, THREAD_NAME=self.text("VM Thread"))
        self.set(thread, THREAD_OBJECT=self.record({12: string, 16: thread}))
        self.set(THREAD_CLASS=self.java_class("java/lang/Thread", "name", "eetop")[0])
        self.set(STRING_CLASS=self.java_class("java/lang/String", "value", "coder")[0])
        return thread


CALL = b"\xe8\xf6\xff\xff\xff"
COMPILED = b"\x55\x48\x83\xec\x10" + CALL + b"\x48\x83\xc4\x10\x5d\xc3"
INTERPRETER = b"\x58\x4c\x8d\x74\xcc\xf8\x50\x55\x48\x89\xe5\x41\x55" + CALL + b"\xc9\x5f\xff\xe7"
STUB = b"\x55\x48\x89\xe5\x90" + CALL + b"\xc9\xc3"


def hotspot():
    for version in (8, 17, 25):
        jvm = Jvm(version)
        names = [jvm.text(name) for name in ("nmethod", "Interpreter", "Stubs", "I2C adapters")]
        codes = zip(names, (COMPILED, INTERPRETER, STUB, b"\x58\xff\xe0"), (4, 0, 0, 0))
        (first, compiled), (_, interpreter), (_, stub), (_, adapter) = [jvm.blob(*c) for c in codes]
        method, bytecode = jvm.method(jvm.java_class("a/B+0x1", "run", "B.java")[1])
        jvm.compile(first, compiled, method)
        segments = jvm.add(b"\0\1" * 4)
        heap = jvm.add(words(first - 16, first - 16 + 4 * jvm.BLOCK, segments, 0, 7))
        heaps = jvm.add(words(1, jvm.add(words(heap)))) if version > 8 else heap
        queue = jvm.make(QUEUE_BUFFER=interpreter - 8, QUEUE_END=64)
        jvm.put(interpreter - 8, words(64))
        counter = struct.pack("<24xII5I", 32, 0, 56, 20, 0, 0, 48) + b"java.cls.unloadedClasses"
        jvm.set(RELEASE_MAJOR=25 if version == 8 else version, HEAPS=heaps, INTERPRETER=queue)
        jvm.set(CALL_STUB_RETURN=stub + 10, COUNTERS=jvm.add(counter + bytes(40)))
        stubs = jvm.add(words(0, 0, jvm.text("copy"), stub, stub + 12, 0))
        tables = [jvm.add(words(jvm.add(table + bytes(48)))) for table in (jvm.fields, jvm.types)]
        thread = jvm.thread()

        # A compiled frame, called by an interpreted one, called by the call stub.
        sp = jvm.add(bytes(192))
        fp, outer = sp + 96, sp + 128
        jvm.put(sp + 16, words(fp, interpreter + 18, bytecode + 2, bytecode + 2, 0, 0, 0))
        jvm.put(fp - 24, words(method, 0, fp + 16, outer, stub + 10, 0, 0, 0, 0, 0, thread))
        places = ((compiled + 5, sp, fp), (compiled + 10, sp, 0), (interpreter + 13, sp + 32, fp))
        places += (
            (interpreter + 1, fp, outer),
            (stub + 4, sp + 16, sp + 16),
            (adapter, sp + 24, fp),
        )
        moments = [(*place, method, bytecode, thread) for place in places]
        change = (first + jvm.offsets["CODE_ID"], 2)
        yield jvm.finish(HOTSPOT, 0, (*tables, stubs, 0), moments, change)
