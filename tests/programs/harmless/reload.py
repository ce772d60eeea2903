"""Runs nginx with two workers, reloads it, and has it quit gracefully. usage: reload.py NGINX PORT"""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

nginx, port = sys.argv[1], int(sys.argv[2])
CONFIGURATION = """
daemon off; worker_processes 2; pid nginx.pid; error_log error.log; user nobody nogroup;
events {}
http {
    sendfile on; log_format plain '$request $status $body_bytes_sent'; access_log result plain;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server { listen 127.0.0.1:%d; root %s; }
}
"""


def configure(root):
    os.mkdir(root)
    Path(root, "page").write_text(f"the {root} page\n")
    Path("nginx.conf").write_text(CONFIGURATION % (port, root))


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def workers():
    """Those that are ready, with their users."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            status = dict(line.split(":", 1) for line in (entry / "status").read_text().splitlines())
            if int(status["PPid"]) == master.pid and b"worker" in (entry / "cmdline").read_bytes():
                found[entry.name] = int(status["Uid"].split()[1])
        except OSError:
            continue
    return found


def get(path):
    with socket.create_connection(("127.0.0.1", port)) as peer:
        peer.sendall(b"GET %s HTTP/1.0\r\n\r\n" % path)
        lines = peer.makefile().read().splitlines()
    print(lines[0], lines[-1])


os.umask(0o022)
os.chmod(".", 0o755)
configure("old")
master = subprocess.Popen([nginx, "-p", "./", "-e", "error.log", "-c", "nginx.conf"])
try:
    until(lambda: len(workers()) == 2)
    first = workers()
    print("workers of root:", list(first.values()).count(0))
    get(b"/page")
    get(b"/missing")
    configure("new")
    master.send_signal(signal.SIGHUP)
    until(lambda: len(now := workers()) == 2 and not now.keys() & first.keys())
    get(b"/page")
    master.send_signal(signal.SIGQUIT)
    print("status", master.wait(60), "alerts", Path("error.log").read_text().count("[alert]"))
finally:
    master.terminate()
