"""Threads, pools, signals, passed descriptors and errno in Python. It ends by a signal."""

import asyncio
import concurrent.futures
import ctypes
import multiprocessing
import os
import signal
import socket
import subprocess
import time
from pathlib import Path


async def converse():
    child = await asyncio.create_subprocess_exec("tr", "a-z", "A-Z", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    return await child.communicate(b"quiet"), child.returncode


print(sorted(os.environ.items()), sorted(os.listdir("/proc/self/fd")))
print([signal.getsignal(number) for number in range(1, 32)], signal.pthread_sigmask(signal.SIG_BLOCK, []))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(abs, range(-5, 0)))
with concurrent.futures.ThreadPoolExecutor(4) as threads:
    print(list(threads.map(lambda n: subprocess.run(["sh", "-c", f"exit {n}"]).returncode, range(8))))
print(asyncio.run(converse()))

signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    time.sleep(600)
except KeyboardInterrupt:
    print("woken")

one, other = socket.socketpair()
with open("result", "wb") as file:
    socket.send_fds(one, [b"x"], [file.fileno()])
(passed,) = socket.recv_fds(other, 1, 1)[1]
os.write(passed, b"through a passed descriptor")
print(passed, Path("result").read_text())

libc = ctypes.CDLL(None, use_errno=True)
ctypes.set_errno(77)
print(libc.getppid() > 0, libc.time(None) > 0, ctypes.get_errno(), libc.open(None, 0), ctypes.get_errno(), flush=True)
os.kill(os.getpid(), signal.SIGTERM)
