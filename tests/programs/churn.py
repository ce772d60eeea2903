"""Makes seeded random calls on a few names and descriptors, and often the same again. usage: churn.py SEED COUNT"""

import contextlib
import fcntl
import mmap
import os
import random
import signal
import socket
import sys
import threading
import time

chance = random.Random(int(sys.argv[1]))
TOP = os.getcwd()
NAMES = ["a", "b", "c", "d", "d/a", "d/e", "d/e/a", "d/../a", "e", "e/a", "link", "link/a", "."]
held = []
signal.signal(signal.SIGPIPE, signal.SIG_IGN)


def name():
    """Never one outside the folder that it started in."""
    return chance.choice([f"{TOP}/", ""]) + chance.choice(NAMES)


def own():
    return f"{TOP}/{chance.choice(NAMES[:-1])}"


def readable():
    return chance.choice([name(), name(), name(), sys.executable, "/dev/null", f"/proc/self/fd/{fd()}", "/proc/uptime"])


def fd():
    return chance.choice(held[-6:]) if held else 99


def keep(*fds):
    held.extend(fds)
    while len(held) > 12:
        os.close(held.pop(0))


def close(number):
    if number in held:
        held.remove(number)
    os.close(number)


def glance(path, folder):
    opened = os.open(path, os.O_RDONLY | os.O_NONBLOCK, dir_fd=folder)
    try:
        os.fstat(opened), os.read(opened, 9), os.pread(opened, 5, 3)
    finally:
        keep(opened) if chance.random() < 0.3 else os.close(opened)


def connection():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ends = [socket.create_connection(listener.getsockname()), listener.accept()[0]]
    for end in ends:
        end.setblocking(False)
        keep(end.detach())


def peek(number):
    borrowed = socket.socket(fileno=number)
    try:
        borrowed.recv(4, chance.choice([0, socket.MSG_PEEK]) | socket.MSG_DONTWAIT)
    finally:
        borrowed.detach()


def hand_over(number):
    one, other = socket.socketpair()
    with one, other:
        socket.send_fds(one, [b"x"], [number])
        keep(*socket.recv_fds(other, 1, 1)[1])


def store(number):
    if os.readlink(f"/proc/self/fd/{number}").startswith(TOP):
        with mmap.mmap(number, 1) as area:
            area[0] = chance.randrange(256)


def in_child():
    if os.fork() == 0:
        churn(10, nested=True)
        os._exit(0)
    os.wait()


def in_thread():
    thread = threading.Thread(target=churn, args=(10, True))
    thread.start()
    thread.join()


def writable():
    return chance.choice([os.O_RDWR, os.O_RDWR | os.O_APPEND, os.O_WRONLY | os.O_TRUNC]) | os.O_CREAT


def folder():
    return chance.choice([None, None, fd()])


# Each is a weight, a function, and what makes its arguments.
STEPS = [
    (12, glance, readable, folder),
    (6, lambda path, at: os.stat(path, dir_fd=at), readable, folder),
    (2, os.lstat, name),
    (2, os.readlink, name),
    (2, lambda path: os.access(path, os.R_OK), name),
    (4, lambda path, flags: keep(os.open(path, flags)), own, writable),
    (5, lambda number: os.write(number, chance.randbytes(chance.choice([0, 7, 7, 60_000]))), fd),
    (2, lambda number: os.pwrite(number, b"placed", 4), fd),
    (5, lambda number: os.read(number, 11), fd),
    (3, os.fstat, fd),
    (2, lambda number: os.lseek(number, chance.randrange(9), os.SEEK_SET), fd),
    (3, lambda to, source: os.sendfile(to, source, chance.choice([None, 0]), 20), fd, fd),
    (1, lambda source, to: os.copy_file_range(source, to, 20), fd, fd),
    (3, close, fd),
    (1, lambda number: keep(os.dup(number)), fd),
    (1, lambda one, other: other in held and os.dup2(one, other), fd, fd),
    (1, lambda number: fcntl.fcntl(number, fcntl.F_GETFL), fd),
    (1, lambda number: os.ftruncate(number, 5), fd),
    (1, os.rename, own, own),
    (1, os.link, own, own),
    (1, os.unlink, own),
    (1, os.mkdir, own),
    (0.5, os.rmdir, own),
    (0.5, os.symlink, own, lambda: f"{TOP}/link"),
    (0.5, os.utime, own),
    (1, os.chdir, lambda: chance.choice([TOP, own()])),
    (0.5, os.listdir, name),
    (0.5, lambda: keep(*os.pipe2(os.O_NONBLOCK))),
    (0.5, connection),
    (1, peek, fd),
    (0.3, hand_over, fd),
    (0.3, store, fd),
    (1, time.time),
    (1, os.urandom, lambda: 4),
    (0.2, in_child),
    (0.2, in_thread),
]


def churn(count, nested=False):
    steps = STEPS[:-2] if nested else STEPS
    recent = []
    for _ in range(count):
        if len(recent) < 6 or chance.random() < 0.4:
            _, function, *makers = chance.choices(steps, [step[0] for step in steps])[0]
            recent = [(function, [make() for make in makers]), *recent[:7]]
            function, arguments = recent[0]
        else:
            function, arguments = chance.choice(recent)
        with contextlib.suppress(OSError, ValueError):
            function(*arguments)


churn(int(sys.argv[2]))
