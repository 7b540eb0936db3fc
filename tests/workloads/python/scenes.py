"""scenes.py SCENE SECONDS [ARGUMENT]: shapes of Python program, for any version from 3.6."""

import asyncio
import ctypes
import gc
import os
import sys
import threading
import time

from turns import heavy, light, spin
from turns import main as take_turns


def until(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        yield


def native(seconds, path):
    """Both callers have the same shape, so only their Python frames tell them apart."""
    library = ctypes.CDLL(path)
    callback = ctypes.CFUNCTYPE(None)(light)

    def calls_left():
        library.left(300000)

    def calls_right():
        library.right(300000)

    def calls_back():
        library.relay(callback)

    for _ in until(seconds):
        calls_left()
        calls_right()
        calls_back()


def hasty(seconds):
    """Gives up its CPU soon after each system call, which is when a late reading would be made."""

    def draws():
        os.urandom(8000)

    def naps():
        time.sleep(1e-6)

    for _ in until(seconds):
        draws()
        naps()


def in_threads(*functions):
    threads = [threading.Thread(target=function) for function in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def contend(seconds):
    def first():
        for _ in until(seconds):
            heavy()

    def second():
        for _ in until(seconds):
            light()

    def napper():
        time.sleep(seconds)

    in_threads(first, second, napper)


def forks(seconds):
    def child():
        take_turns(seconds / 10)
        os._exit(0)

    def parent():
        for _ in range(5):
            os.waitpid(os.fork() or child(), 0)

    parent()
    in_threads(parent)


def churn(seconds):
    """Each function is freed before the next is made, which mostly gets its address."""
    for number, _ in enumerate(until(seconds)):
        name, callee = ("odd", "heavy") if number % 2 else ("eve", "light")
        names = {"heavy": heavy, "light": light}
        source = "def {0}():\n    for _ in range(8):\n        {1}()\n{0}()".format(name, callee)
        exec(compile(source, name + ".py", "exec"), names)
        names.clear()
        gc.collect(0)


def suspended(seconds):
    def producer():
        while True:
            yield heavy()

    async def coroutine(values):
        for _ in until(seconds):
            next(values)
            await asyncio.sleep(0)
            größe_測定()

    def größe_測定():
        sorted([1], key=lambda _: light())

    asyncio.new_event_loop().run_until_complete(coroutine(producer()))


def deep(seconds, depth):
    def descend(left):
        return descend(left - 1) if left else take_turns(seconds)

    sys.setrecursionlimit(10000)
    descend(int(depth))


def stuck(seconds):
    lock = threading.Lock()
    lock.acquire()

    def locked_out():
        lock.acquire()  # line: acquire

    def reading():
        os.read(os.pipe()[0], 1)

    def busy():
        print("ready", flush=True)
        while True:
            spin(10**9)

    in_threads(locked_out, reading, busy)


def hidden(seconds):
    pr_set_dumpable = 4
    ctypes.CDLL(None).prctl(pr_set_dumpable, 0, 0, 0, 0)
    take_turns(seconds)


globals()[sys.argv[1]](float(sys.argv[2]), *sys.argv[3:])
