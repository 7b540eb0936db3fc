"""A poor network between the client and an sshd on loopback: slow, far away, or broken at will."""

import contextlib
import queue
import socket
import threading
import time

PIECE = 1400
QUEUED_S = 0.25  # what a router holds before the sender has to wait


class Wan:
    """Makes `server`'s client configuration lead through it. The rate is for each direction."""

    def __init__(self, server, bits_per_s=None, round_trip_s=0):
        self.bits_per_s, self.round_trip_s = bits_per_s, round_trip_s
        self.carried = 0
        self.refusing = False
        self._target = ("127.0.0.1", server.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
        self._ends, self._deaf = [], set()
        port = self._listener.getsockname()[1]
        server.configure_client(Port=port)
        server.known_hosts.write_text(f"[127.0.0.1]:{port} {server.host_key}\n")
        threading.Thread(target=self._serve, daemon=True).start()

    def cut(self):
        """Ends the connections that there are, and drops what is on its way."""
        ends, self._ends = self._ends, []
        for end in ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def black_hole(self):
        """From now on, those connections lose everything, and neither side is told."""
        self._deaf.update(self._ends)

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                if self.refusing:
                    near.close()
                    continue
                far = socket.create_connection(self._target)
                self._ends += near, far
                for source, sink in (near, far), (far, near):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    wire = queue.SimpleQueue()
                    threading.Thread(target=self._take, args=(source, wire), daemon=True).start()
                    threading.Thread(target=self._give, args=(wire, sink), daemon=True).start()

    def _take(self, source, wire):
        free_at = 0
        with contextlib.suppress(OSError):
            while data := source.recv(PIECE if self.bits_per_s else 1 << 16):
                rate = self.bits_per_s
                free_at = max(free_at, time.monotonic()) + (len(data) * 8 / rate if rate else 0)
                wire.put((free_at + self.round_trip_s / 2, data))
                time.sleep(max(0, free_at - QUEUED_S - time.monotonic()))
        wire.put((free_at + self.round_trip_s / 2, b""))

    def _give(self, wire, sink):
        with contextlib.suppress(OSError):
            while True:
                due, data = wire.get()
                time.sleep(max(0, due - time.monotonic()))
                if sink not in self._deaf and data:
                    sink.sendall(data)
                    self.carried += len(data)
                elif sink not in self._deaf:
                    sink.shutdown(socket.SHUT_WR)
                if not data:
                    return

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
