"""Runs a browser beside a site on port 8000, and prints what the page's script reported.

usage: with_site.py COMMAND...      Start it in a new network namespace.
"""

import fcntl
import http.server
import socket
import struct
import subprocess
import sys
import threading

PAGE = b"""<!doctype html><body style="background: teal"><h1>A harmless page</h1><script>
let sum = 0;
for (let n = 0; n < 1e6; n++) sum += n;
const request = new XMLHttpRequest();
request.open("GET", "/report?" + sum, false);
request.send();
</script>"""


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/report"):
            print(self.path, flush=True)
        self.send_response_only(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(PAGE if self.path == "/" else b"")


with socket.socket() as handle:
    flags = fcntl.ioctl(handle, 0x8913, struct.pack("40s", b"lo"))[16]  # SIOCGIFFLAGS
    assert not flags & 1, "this network is in use, so it is not a private one"
    fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # SIOCSIFFLAGS: up and running
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.call(sys.argv[1:], stdout=sys.stderr))
