"""The names of addresses in binaries of many shapes, which are built but not run."""

import concurrent.futures
import os
import random
import re
import shutil

import pytest

from naming import SOURCES, build_go, build_id_path, functions, run, section, symbol_table
from naming import symbolize, text_sample

CHAIN = [SOURCES / "chain.c", SOURCES / "library.c"]
CHAIN_FRAMES = {
    (("mix", "library.c", "7"), ("hot", "library.c", "14")),
    (("wrapper", "chain.c", "11"), ("outer", "chain.c", "16")),
}


def build(directory, *flags, cc="gcc", sources=CHAIN):
    run(cc, "-O2", "-g", *sources, *flags, "-o", "program", cwd=directory)
    return directory / "program"


def code(binary):
    return section(binary, ".text")


def frames(naming):
    return {
        tuple((frame.function, os.path.basename(frame.file), frame.line) for frame in chain)
        for chain in naming.chains
    }


def split_off(program, name="program.debug", link=True):
    debug = program.parent / name
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug}"] if link else []), program)
    return debug


@pytest.mark.parametrize(
    "recipe",
    [
        "gcc -gdwarf-2",
        "gcc -gdwarf-4 -no-pie",
        "gcc -gdwarf64",
        "gcc -gz=zlib",
        "gcc -gz=zlib-gnu",
        "gcc -Wl,--compress-debug-sections=zstd",
        "gcc -flto -fno-ipa-cp",
        "gcc -gsplit-dwarf",
        "gcc -gsplit-dwarf -gdwarf-4 -gz",
        "gcc -gsplit-dwarf -gz=zlib-gnu",
        "gcc -fuse-ld=gold -ffunction-sections -Wl,--gc-sections",
        "gcc -fuse-ld=mold",
        "gcc -m32 -idirafter /usr/include/x86_64-linux-gnu",
        "aarch64-linux-gnu-gcc",
        "clang -fuse-ld=lld",
        "clang -gline-tables-only",
        "clang -gsplit-dwarf -ffunction-sections",
        "clang -flto -fuse-ld=lld",
    ],
)
def test_each_form_of_dwarf_gives_the_same_frames(tmp_path, recipe):
    compiler, *flags = recipe.split()
    program = build(tmp_path, *flags, cc=compiler)
    naming = symbolize(program, code(program))
    assert (naming.symbols, naming.advice) == ("dwarf", "")
    assert CHAIN_FRAMES <= frames(naming)


@pytest.mark.parametrize("recipe", ["gcc -gdwarf-4 dwp", "clang -gdwarf-5 llvm-dwp"])
def test_a_package_of_split_dwarf(tmp_path, recipe):
    compiler, version, packer = recipe.split()
    program = build(tmp_path, "-gsplit-dwarf", version, "-ffunction-sections", cc=compiler)
    parts = list(tmp_path.glob("*.dwo"))
    run(packer, *parts, "-o", tmp_path / "package")
    for part in parts:
        part.unlink()
    without = symbolize(program, code(program))
    assert ".dwo" in without.advice and {"hot", "outer"} <= functions(without)
    (tmp_path / "package").rename(tmp_path / "program.dwp")
    assert CHAIN_FRAMES <= frames(symbolize(program, code(program)))


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_split_dwarf_with_type_units(tmp_path, version):
    chains = []
    for flags in [], ["-gsplit-dwarf", "-fdebug-types-section"]:
        program = build(tmp_path, version, *flags, cc="g++", sources=[SOURCES / "templates.cc"])
        naming = symbolize(program, text_sample(program, 1000))
        assert naming.advice == ""
        chains.append([[(frame.file, frame.line) for frame in chain] for chain in naming.chains])
    assert chains[0] == chains[1]


@pytest.mark.parametrize("flags", [[], ["--dwarf-5"]], ids=["gnu", "standard"])
def test_dwz(tmp_path, workload, flags):
    plain = workload("names/templates.cc", cc="g++")
    program, twin = (shutil.copy(plain, tmp_path / name) for name in (plain.name, "twin"))
    run("dwz", *flags, "-m", tmp_path / "common.debug", "-r", program, twin)
    addresses = text_sample(program, 2000)
    assert symbolize(program, addresses).chains == symbolize(plain, addresses).chains
    os.remove(tmp_path / "common.debug")
    os.mkfifo(tmp_path / "common.debug")
    assert "common.debug" in symbolize(program, addresses).advice


@pytest.mark.parametrize("place", ["program.debug", ".debug/program.debug"])
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_debug_link_is_followed_unless_it_leads_to_another_build(tmp_path, place, build_id):
    program = build(tmp_path, f"-Wl,--build-id={build_id}")
    debug = split_off(program, place)
    naming = symbolize(program, code(program))
    assert CHAIN_FRAMES <= frames(naming) and naming.origin == str(debug)

    (other := tmp_path / "other").mkdir()
    rebuilt = build(other, f"-Wl,--build-id={build_id}", "-DFACTOR=6364136223846793001UL")
    shutil.copy(split_off(rebuilt), debug)
    naming = symbolize(program, code(program))
    assert "hot" not in functions(naming)
    assert f"{debug} was refused: it is from another build" in naming.advice
    assert "another build" in naming.notices


def test_a_search_directory_is_searched_by_build_id_and_not_recursively(tmp_path):
    program = build(tmp_path)
    split_off(program, "deep" / build_id_path(program), link=False)
    assert "hot" not in functions(symbolize(program, code(program), tmp_path, "/"))
    assert CHAIN_FRAMES <= frames(symbolize(program, code(program), tmp_path / "deep"))


def test_a_forced_build_id_does_not_make_two_programs_one(tmp_path):
    program = build(tmp_path, "-Wl,--build-id=0x12345678")
    split_off(program)
    (other := tmp_path / "other").mkdir()
    shutil.copy(split_off(build(other, "-Wl,--build-id=0x12345678", "-O0")), tmp_path)
    assert "another build" in symbolize(program, code(program)).advice


def test_embedded_symbols(tmp_path):
    program = build(tmp_path)
    run("objcopy", "--only-keep-debug", "--remove-section=.debug_*", program, tmp_path / "mini")
    run("xz", tmp_path / "mini")
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={tmp_path}/mini.xz", program)
    naming = symbolize(program, code(program))
    assert naming.symbols == "gnu_debugdata" and {"main", "outer", "hot"} <= functions(naming)


def test_unnamed_code_never_takes_its_neighbours_name(tmp_path):
    flags = ["-shared", "-fPIC", "-fno-toplevel-reorder", "-Wl,-Ttext-segment=0x200000"]
    library = build(tmp_path, *flags, sources=[SOURCES / "symbols.c"])
    hidden = symbol_table(library)["after_exported"]
    sizeless = int(re.search(r"(\w+) T sizeless", run("nm", library))[1], 16)
    expected = ["sizeless"] * 3 + [f"program+{sizeless + 3:#x}"] * 2
    for _ in "with its symbol table", "stripped":
        chains = symbolize(library, range(sizeless, sizeless + 5)).chains
        assert [chain[-1].function for chain in chains] == expected
        run("strip", library)
    naming = symbolize(library, hidden)
    assert functions(naming) == {f"program+{hidden.start:#x}"}
    assert naming.symbols == "dynsym" and "-g" in naming.advice


def test_a_function_and_its_clones_take_the_public_name(tmp_path):
    program = build(tmp_path, sources=[SOURCES / "symbols.c"])
    table = symbol_table(program)
    addresses = [*table["__private_name"], *table["__private_name.cold"]]
    assert functions(symbolize(program, addresses)) == {"public_name"}


@pytest.mark.parametrize(
    "recipe",
    [
        *(f"gcc -fuse-ld={linker}" for linker in ("bfd", "gold", "lld", "mold")),
        *(f"gcc -m32 -fuse-ld={linker}" for linker in ("bfd", "gold", "lld", "mold")),
        "gcc -m32 -fno-pie -no-pie",
        "gcc -Wl,-z,now",
        "gcc -fcf-protection -Wl,-z,ibtplt",
        "gcc -fcf-protection -fuse-ld=lld -Wl,-z,force-ibt",
        "gcc -static",
        "aarch64-linux-gnu-gcc",
        "aarch64-linux-gnu-gcc -mbranch-protection=standard -no-pie -Wl,-z,force-bti,-z,pac-plt",
        "clang --target=aarch64-linux-gnu -fuse-ld=lld",
    ],
)
def test_stubs_are_named_for_what_they_call(tmp_path, recipe):
    compiler, *flags = recipe.split()
    flags += ["-idirafter", "/usr/include/x86_64-linux-gnu"]
    program = build(tmp_path, *flags, cc=compiler, sources=[SOURCES / "symbols.c"])
    stubs = {
        at for name in (".plt", ".plt.sec", ".plt.got", ".iplt") for at in section(program, name)
    }
    main = run("llvm-objdump", "--disassemble-symbols=main", program)
    targets = [int(target, 16) for target in re.findall(r"\t(?:call[lq]?|bl)\t0x(\w+)", main)]
    called = [
        chain[0].function for chain in symbolize(program, [t for t in targets if t in stubs]).chains
    ]
    expected = ["dispatched", "strlen"] + ([] if "-static" in flags else ["rand", "getenv"])
    assert sorted(called) == sorted(f"{name}@plt" for name in expected)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_names(workload, compiler):
    program = workload("names/templates.cc", cc=compiler)
    names = functions(symbolize(program, code(program)))
    assert {"geo::Grid<double>::fill(int)", "geo::Grid<double>::fill(char const*)"} <= names
    assert any(name.startswith("(anonymous namespace)::scramble") for name in names)
    assert not any(name.startswith(("_Z", "operator()")) or "[clone" in name for name in names)


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["legacy", "v0"])
def test_rust_names_have_no_hashes(tmp_path, flags):
    program = tmp_path / "shapes"
    run("/usr/bin/rustc", "-O", "-g", *flags, SOURCES / "shapes.rs", "-o", program)
    names = functions(symbolize(program, code(program)[::7]))
    assert {"shapes::main", "<shapes::shapes::Square as shapes::shapes::Area>::area"} <= names
    assert not any(re.search(r"^_[ZR]|::h[0-9a-f]{16}|\[[0-9a-f]{8,}\]", name) for name in names)


def test_fortran_module_procedures(tmp_path):
    program = build(tmp_path, cc="gfortran", sources=[SOURCES / "solver.f90"])
    chains = symbolize(program, symbol_table(program)["__solver_MOD_relax"]).chains
    assert ["solver::blend", "solver::relax"] in [[frame.function for frame in c] for c in chains]


@pytest.mark.parametrize(
    "release, mode, linker",
    [
        ("debian", "exe", ""),
        ("debian", "pie", ""),
        ("debian", "pie", "-linkmode=external -extldflags=-fuse-ld=lld"),
        ("newest", "pie", ""),
        ("newest", "pie", "-linkmode=external"),
    ],
)
def test_stripped_go(tmp_path, conda, release, mode, linker):
    go = "go" if release == "debian" else conda("go-nocgo") / "bin" / "go"
    flags = [f"-buildmode={mode}", f"-ldflags=-s -w {linker}"]
    program = build_go(tmp_path, *flags, go=go, CGO_ENABLED=1, CC="gcc")
    naming = symbolize(program, code(program)[-4000:])
    assert naming.symbols == "gopclntab"
    assert (("main.mix", "chain.go", "6"), ("main.hot", "chain.go", "12")) in frames(naming)


def test_the_cache_changes_no_name_whatever_happens_to_it(tmp_path, workload):
    program = workload("names/templates.cc", cc="g++")
    addresses = text_sample(program, 500)
    expected = symbolize(program, addresses)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        runs = [pool.submit(symbolize, program, addresses, cache=tmp_path) for _ in range(4)]
    assert all(each.result() == expected for each in runs)

    (entry,) = (tmp_path / "sonde" / "symbols").iterdir()
    entry.unlink()
    assert symbolize(program, addresses, cache=tmp_path) == expected
    sound = entry.read_bytes()
    assert symbolize(program, addresses[::-1], cache=tmp_path).chains == expected.chains[::-1]
    assert entry.read_bytes() == sound
    for damaged in sound[:-9], b"junk" + sound, sound.replace(b"Grid", b"Grim"):
        entry.write_bytes(damaged)
        assert symbolize(program, addresses, cache=tmp_path) == expected


def test_a_damaged_binary_still_gets_a_name_for_each_address(tmp_path):
    program = build(tmp_path, sources=[*CHAIN, SOURCES / "symbols.c", "-Wl,-z,muldefs"])
    addresses, sound, chance = code(program), program.read_bytes(), random.Random(3)
    for _ in range(40):
        damaged = bytearray(sound)
        for _ in range(chance.choice([3, 30, 300])):
            damaged[chance.randrange(len(sound))] = chance.choice([0, 1, 0x7F, 0x80, 0xFF])
        program.write_bytes(damaged)
        chains = symbolize(program, addresses).chains
        assert len(chains) == len(addresses) and all(chain[-1].function for chain in chains)
