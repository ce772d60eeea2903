"""Runs c2sr's commands in forks of a process that has done their imports, which take longer than most commands."""

import atexit
import functools
import gc
import importlib
import os
import pickle
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from tempfile import TemporaryFile

_IMPORTED = [
    *("cli.case", "cli.contents", "cli.inspect", "cli.reconstruct", "cli.report", "cli.scenes", "cli.search"),
    *("cli.transfers", "cli.triage", "cli.verify", "index.filter", "reconstruct.search", "trace.signing"),
]


@functools.cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    env = {"LANG": "C.UTF-8", "OPENBLAS_NUM_THREADS": "1"}  # a process with threads must not fork
    with theirs:
        command, null = [sys.executable, "-P", __file__, str(theirs.fileno())], subprocess.DEVNULL
        process = subprocess.Popen(command, env=env, stdin=null, stdout=null, pass_fds=[theirs.fileno()])
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


def run(words, cwd, env, timeout):
    """Like `subprocess.run` of `python -m c2sr`, with no input and with the output captured."""
    ours, theirs = socket.socketpair()
    with ours, theirs, TemporaryFile() as out, TemporaryFile() as err:
        request = pickle.dumps((words, os.path.abspath(cwd or "."), env, timeout))
        socket.send_fds(_server(), [request], [out.fileno(), err.fileno(), theirs.fileno()])
        theirs.close()
        status = int(ours.recv(16))
        if status == -signal.SIGALRM:
            raise subprocess.TimeoutExpired(words, timeout)
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(words, status, out.read(), err.read())


def _next_fork(requests):
    """Returns only in a fork, with its request."""
    while True:
        request, fds, _, _ = socket.recv_fds(requests, 1 << 18, 3)
        if not request:
            sys.exit()
        out, err, reply = fds
        if pid := os.fork():
            with suppress(BrokenPipeError):  # the test has timed out
                os.write(reply, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        else:
            os.dup2(out, 1)
            os.dup2(err, 2)
        for fd in fds:
            os.close(fd)
        if not pid:
            return pickle.loads(request)


def _serve():
    from c2sr.cli import main

    for name in _IMPORTED:
        importlib.import_module(f"c2sr.{name}")
    gc.freeze()
    with socket.socket(fileno=int(sys.argv[1])) as requests:
        sys.argv[1:], cwd, env, timeout = _next_fork(requests)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    signal.alarm(timeout)
    main()


if __name__ == "__main__":
    _serve()
