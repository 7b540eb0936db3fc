"""Names in real recordings, and what `sonde finalize` adds to them."""

import functools
import http.server
import os
import shutil
import signal
import socket
import threading

import pytest

from naming import SOURCES, build_go, build_id_path, run

NAMED = ("main", "outer", "wrapper_[i]", "hot")
SECONDS = 0.3


@pytest.fixture
def stripped(tmp_path):
    """A stripped program. Its debug file is in `away` beside it, where nothing looks."""
    program = tmp_path / "chain"
    run("gcc", "-O2", "-g", SOURCES / "chain.c", SOURCES / "library.c", "-o", program)
    (tmp_path / "away").mkdir()
    run("objcopy", "--only-keep-debug", program, tmp_path / "away" / "chain.debug")
    run("objcopy", "-S", f"--add-gnu-debuglink={tmp_path}/away/chain.debug", program)
    return program


def module_row(result, name):
    return next(row for row in result.rows("modules") if row["module"] == name)


def test_a_debug_file_added_later_improves_the_result_for_good(sonde, stripped, tmp_path):
    result = sonde.record("--", stripped, SECONDS)
    assert result.rows()[0]["function"].startswith("chain+0x")
    assert "--search-dir" in module_row(result, "chain")["advice"]

    sonde("finalize", result.path, "--search-dir", "away")
    for gone in tmp_path / "away", sonde.cache:
        shutil.rmtree(gone)
    os.remove(result.path / "index")
    assert result.folded().share(*NAMED) > 0.8
    assert module_row(result, "chain")["symbols"] == "dwarf"
    listed = sonde.json("report", result.path, "--functions", "chain")["rows"]
    has_lines = {row["function"]: row["has_lines"] for row in listed}
    assert has_lines["hot"] and not has_lines["_start"]


@pytest.mark.parametrize("form", ["debuglink", "split"])
def test_debug_files_on_the_target_are_archived(sonde, stripped, tmp_path, form):
    if form == "split":
        sources = SOURCES / "chain.c", SOURCES / "library.c"
        run("gcc", "-O2", "-g", "-gsplit-dwarf", *sources, "-o", stripped, cwd=tmp_path)
    else:
        shutil.move(tmp_path / "away" / "chain.debug", tmp_path)
    result = sonde.record("--no-finalize", "--", stripped, SECONDS)
    for file in tmp_path.glob("chain*"):
        file.unlink()
    assert result.folded().share(*NAMED) > 0.8


@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_large_compressed_split_dwarf_is_archived(sonde, tmp_path, method):
    members = "".join(f"m{n:x}={n * 40503 % 65521}," for n in range(400_000))
    (tmp_path / "large.h").write_text(f"enum large {{{members}}};")
    flags = "-O2", "-g", "-gsplit-dwarf", "-fno-eliminate-unused-debug-types"
    run("gcc", *flags, "-include", "large.h", "-c", SOURCES / "chain.c", cwd=tmp_path)
    run("gcc", *flags, "chain.o", SOURCES / "library.c", "-o", "chain", cwd=tmp_path)
    for file in tmp_path / "chain", *tmp_path.glob("*.dwo"):
        run("objcopy", f"--compress-debug-sections={method}", file)
    result = sonde.record("--no-finalize", "--", tmp_path / "chain", SECONDS)
    for file in tmp_path.glob("chain*"):
        file.unlink()
    assert result.folded().share(*NAMED) > 0.8


def test_the_target_says_why_it_refuses_a_debug_file(sonde, stripped, tmp_path):
    shutil.copy("/bin/true", tmp_path / "chain.debug")
    result = sonde.record("--no-finalize", "--", stripped, SECONDS)
    assert "chain.debug was refused: it is from another build" in result.recording.stderr


def test_a_result_that_lacks_its_binary(sonde, workload, tmp_path):
    built = workload("names/chain.c", SOURCES / "library.c")
    program = shutil.copy(built, tmp_path)
    result = sonde.record("--", program, SECONDS)

    def finalize_without_files():
        for gone in result.path / "files", sonde.cache:
            shutil.rmtree(gone, ignore_errors=True)
        return sonde("finalize", result.path)

    shutil.copy("/bin/true", program)
    assert "not the file that ran" in finalize_without_files().stderr
    assert result.folded().share(*NAMED) > 0.8, "it keeps the names that it had"
    os.remove(result.path / "index")
    finalize_without_files()
    assert module_row(result, "chain")["symbols"] == "unavailable"
    shutil.copy(built, program)
    finalize_without_files()
    assert result.folded().share(*NAMED) > 0.8


def test_a_damaged_index_is_rebuilt(sonde, workload):
    result = sonde.record("--", workload("names/chain.c", SOURCES / "library.c"), SECONDS)
    expected, index = result.folded(), result.path / "index"
    sound = index.read_bytes()
    for damaged in b"", sound[:-1], sound.replace(b"hot", b"not"):
        index.unlink()
        index.write_bytes(damaged)
        assert result.folded() == expected


def test_stripped_go_has_its_inlined_frames(sonde, tmp_path):
    result = sonde.record("--", build_go(tmp_path, "-ldflags=-s -w"))
    frames = "main.main", "main.outer", "main.wrapper_[i]", "main.hot"
    assert result.folded().share(*frames) > 0.7


def test_the_vdso_and_the_kernel_are_named(sonde, workload):
    result = sonde.record("--", workload("names/clocks.c"), SECONDS)
    rows = [row for row in result.rows() if row["self_s"] > 0]
    assert "clock_gettime" in [row["function"] for row in rows if row["module"] == "[vdso]"]
    assert any("sys_clock_gettime_[k]" in frame for stack in result.folded() for frame in stack)


def test_debuginfod_supplies_a_debug_file(sonde, stripped, tmp_path, cleanup):
    build_id = "".join(build_id_path(stripped).with_suffix("").parts[1:])
    served = tmp_path / "server" / "buildid" / build_id
    served.mkdir(parents=True)
    shutil.move(tmp_path / "away" / "chain.debug", served / "debuginfo")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "server")
    server = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup.callback(server.shutdown)

    result = sonde.record("--", stripped, SECONDS)
    assert "DEBUGINFOD_URLS" in sonde("finalize", result.path, "--debuginfod", status=2).stderr
    servers = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}"}
    sonde("finalize", result.path, "--debuginfod", env=servers)
    assert result.folded().share(*NAMED) > 0.8


def test_a_silent_debuginfod_server(sonde, stripped, cleanup):
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    servers = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{listener.getsockname()[1]}"}
    result = sonde.record("--", stripped, SECONDS, env=servers)
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()

    before = (result.path / "index").read_bytes()
    listener.settimeout(30)
    with sonde.start("finalize", result.path, "--debuginfod", env=servers) as finalize:
        cleanup.enter_context(listener.accept()[0])
        finalize.send_signal(signal.SIGINT)
        assert "interrupted" in finalize.communicate(timeout=8)[1]
    assert (result.path / "index").read_bytes() == before

    shutil.rmtree(sonde.cache)
    waited = sonde("finalize", result.path, "--debuginfod", env=servers, deadline=30)
    assert waited.stderr.count("debuginfod sent nothing") == 1
