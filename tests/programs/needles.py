"""Plants a needle for each way in which bytes can be split, at random places, and notes where each one lies."""

import json
import os
import random
import socket
import sys
from itertools import pairwise

rng = random.Random(int(sys.argv[1]))
planted = []


def hay(size):
    return bytes(rng.choices(b"abAB\n", k=size))


def with_needle(where, name, shift=0):
    needle, before = rng.randbytes(6).hex().encode(), hay(rng.randrange(1, 300))
    planted.append([needle.decode(), where, name, shift + len(before)])
    return before + needle + hay(rng.randrange(300)), len(before)


def pieces(data, at):
    """With their offsets. Some cuts lie within the needle."""
    cuts = sorted({0, len(data), *rng.sample(range(at + 1, at + 12), 3), *rng.choices(range(len(data)), k=5)})
    return [(start, data[start:end]) for start, end in pairwise(cuts)]


def interleaved(lists):
    while lists := [each for each in lists if each]:
        yield rng.choice(lists).pop(0)


def create(name):
    return os.open(name, os.O_RDWR | os.O_CREAT)


server = socket.create_server(("127.0.0.1", 0))
peer = f"tcp:127.0.0.1:{server.getsockname()[1]}"
steps = []
for way in ("send", "send", "writev", "sendmsg", "peek", "descriptor"):
    if way == "descriptor":
        ours, theirs = socket.socketpair()
    else:
        ours, theirs = socket.create_connection(server.getsockname()), server.accept()[0]
        ours.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    data, at = with_needle(["sent", "received"], "pipe:1" if way == "descriptor" else peer)
    steps.append([(way, ours, theirs, piece) for _, piece in pieces(data, at)])
for way, ours, theirs, piece in interleaved(steps):
    if way == "writev":
        os.writev(ours.fileno(), [piece[:1], piece[1:]])
    elif way == "sendmsg":
        ours.sendmsg([piece])
    elif way == "descriptor":
        socket.send_fds(ours, [piece], [0])
    else:
        ours.sendall(piece)
    if way == "peek":
        theirs.recv(len(piece), socket.MSG_PEEK)
    theirs.recv(len(piece), socket.MSG_WAITALL)

# The file `page` was there before, and has "<page>" at its start, "<middle>" at 5000 and "</page>" at its end.
ours, theirs = socket.create_connection(server.getsockname()), server.accept()[0]
page = os.open("page", os.O_RDONLY)
ours.sendall(b"head:")
size = os.sendfile(ours.fileno(), page, 0, 10_000)
ours.sendall(b":tail")
planted += [
    ["head:<page>", ["sent"], peer, 0],
    ["<middle>", ["sent"], peer, 5005],
    ["</page>:tail", ["sent"], peer, size - 2],
]

steps = []
for name in ("in-order", "also-in-order", "shuffled", "also-shuffled"):
    fd, own = create(name), pieces(*with_needle(["written"], name))
    if "shuffled" in name:
        rng.shuffle(own)
    steps.append([(fd, piece, offset) for offset, piece in own])
for step in interleaved(steps):
    os.pwrite(*step)

os.write(os.open("log", os.O_WRONLY | os.O_APPEND), b"appended\n")  # it held "old and "
planted.append(["and appended", ["written"], "log", 4])
fd = os.open("patched", os.O_WRONLY)  # it held "0123456789"
os.write(fd, b"xy")
os.write(fd, b"zw")
planted += [["xy234", ["written"], "patched", 0], ["zw456", ["written"], "patched", 2]]
os.write(fd := create("draft"), b"first-half")
os.rename("draft", "final")
os.write(fd, b"+second-half")
planted.append(["half+second", ["written"], "final", 6])
os.write(fd := create("copy"), b"copied:")
os.copy_file_range(page, fd, 100, 0)
planted.append(["copied:<page>", ["written"], "copy", 0])
# Backwards, or the note would hold the needles too.
with open(sys.argv[2], "w") as file:
    json.dump([[needle[::-1], *rest] for needle, *rest in planted], file)
