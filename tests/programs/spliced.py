"""Moves bytes in the ways that never pass through a program's own buffers."""

import ctypes
import os
import socket
import sys
import threading
import time

libc = ctypes.CDLL(None)


def vmsplice(fd, buffer):
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(buffer))
    return libc.vmsplice(fd, vector, 1, 0)


(reading, writing), (second_reading, second_writing) = os.pipe(), os.pipe()
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as peer, open("saved", "wb") as saved:
    os.write(writing, b"GET /page HTTP/1.0\r\n\r\n")
    os.splice(reading, peer.fileno(), 100)
    while size := os.splice(peer.fileno(), writing, 1 << 16):
        while size:
            size -= os.splice(reading, saved.fileno(), size)

gift, room = ctypes.create_string_buffer(b"a gift", 6), ctypes.create_string_buffer(6)
assert vmsplice(writing, gift) == 6 and libc.tee(reading, second_writing, 100, 0) == 6
assert vmsplice(reading, room) == 6
print(room.raw, os.read(second_reading, 100), flush=True)

try:
    os.splice(reading, 1, 100, flags=os.SPLICE_F_NONBLOCK)
except BlockingIOError:
    print("empty", flush=True)
threading.Thread(target=lambda: (time.sleep(0.05), os.write(writing, b"late\n"))).start()
os.splice(reading, 1, 100)
