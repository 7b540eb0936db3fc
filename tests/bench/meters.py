"""Instruments that measure a collector from outside: its time, its memory and its traffic."""

import contextlib
import os
import re
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import psutil

from machine import BUILD, wait_until

RING = re.compile(r"\[perf_event\]\nSize: +(\d+) kB.*?\nRss: +(\d+) kB", re.DOTALL)


def timed(command, **options):
    """The wall time of a command whose output does not matter."""
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
    return time.perf_counter() - start


def timed_with_memory(command, limit_s=60, **options):
    """The same, and its peak resident size. It is stopped at the limit."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, **options)
    (stopper := threading.Timer(limit_s, process.kill)).start()
    _, status, usage = os.wait4(process.pid, 0)
    stopper.cancel()
    seconds = time.perf_counter() - start
    if status and seconds < limit_s:
        raise RuntimeError(f"{command[0]} failed")
    return seconds, usage.ru_maxrss * 1024


class Meter:
    """Measures the commands that are run behind `prefix`. See meter.c."""

    def __init__(self, scratch):
        self.directory = Path(tempfile.mkdtemp(dir=scratch))
        self.prefix = [str(BUILD / "bench" / "meter"), str(self.directory)]

    def processes(self):
        """The meters that are running, and all that is under them."""
        found = set()
        for reading in self.directory.iterdir():
            with contextlib.suppress(psutil.NoSuchProcess):
                meter = psutil.Process(int(reading.name))
                found |= {meter, *meter.children(recursive=True)}
        return found

    def take(self):
        """(wall, CPU) seconds of the commands since the last call, once they have ended."""
        wall = cpu = 0
        for reading in self.directory.iterdir():
            words = wait_until(reading.read_text, "a measured command to end").split()
            wall, cpu = wall + float(words[0]), cpu + float(words[1])
            reading.unlink()
        return wall, cpu


def peak_bytes(pid):
    """A process's peak resident size, with its rings whole: not every kernel counts them in."""
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    rings = RING.findall(Path(f"/proc/{pid}/smaps").read_text())
    return 1024 * (int(peak[1]) + sum(int(size) - int(rss) for size, rss in rings)) if peak else 0


def watch_memory(process, collector, program):
    """Waits for a Popen. Returns the peak memory of what is under one meter but not the other."""
    peak = 0
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.25)
            return peak
        own = collector.processes() - program.processes()
        with contextlib.suppress(OSError, psutil.Error):
            peak = max(peak, sum(peak_bytes(part.pid) for part in own if part.name() != "meter"))


class CountingProxy:
    """Passes TCP connections on to a loopback port, and counts their payload both ways."""

    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._counts = []
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(self._target)
                for ends in (near, far), (far, near):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                self._counts.append(len(data))
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def take(self):
        """The bytes since the last call."""
        counts, self._counts = self._counts, []
        return sum(counts)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
