"""JDKs, and the programs that are run on them."""

import re
import subprocess
import zipfile

from driver import Folded
from machine import WORKLOADS

SOURCES = WORKLOADS / "java"


class Jdk:
    """The JDK in `home`. The test programs are built into `classes`, which every account reads."""

    def __init__(self, version, home, classes):
        self.version, self.home, self.classes = version, home, classes
        self.library = classes / "libnatives.so"

    def build(self):
        self.classes.mkdir()
        names = ["Split"] + ["Scenes"] * (self.version >= 8) + ["Virtual"] * (self.version >= 21)
        sources = [SOURCES / f"{name}.java" for name in names]
        subprocess.run([self.home / "bin/javac", "-d", self.classes, *sources], check=True)
        headers = [f"-I{self.home}/include", f"-I{self.home}/include/linux"]
        flags = ["-O2", "-g", "-fomit-frame-pointer", "-shared", "-fPIC", *headers]
        subprocess.run(["gcc", *flags, SOURCES / "natives.c", "-o", self.library], check=True)
        return self

    def java(self, *words):
        return [self.home / "bin/java", "-cp", self.classes, *words]

    def javac_on_xerces(self, directory, *flags):
        """Compiles the JDK's own XML parser, 700 files. It needs conda-forge's 11 or later."""
        with zipfile.ZipFile(self.home / "lib/src.zip") as archive:
            prefix = "java.xml/com/sun/org/apache/xerces/"
            names = [name for name in archive.namelist() if name.startswith(prefix)]
            archive.extractall(directory, names)
        listing = directory / "sources"
        listing.write_text("\n".join(f"{directory}/{n}" for n in names if n.endswith(".java")))
        options = ["-nowarn", "--patch-module", f"java.xml={directory}/java.xml"]
        jvm = [f"-J{flag}" for flag in flags]
        return [self.home / "bin/javac", *jvm, *options, "-d", directory / "out", f"@{listing}"]


def conda_home(prefix):
    return prefix / "lib/jvm" if (prefix / "lib/jvm").exists() else prefix


def unmarked(folded):
    """The same stacks, whether their methods were inlined or not."""
    stacks = Folded()
    for stack, weight in folded.items():
        plain = tuple(re.sub(r"_\[[ij]\]$", "", frame) for frame in stack)
        stacks[plain] = stacks.get(plain, 0) + weight
    return stacks


def line_of(source, marker):
    lines = (SOURCES / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if marker in line)
