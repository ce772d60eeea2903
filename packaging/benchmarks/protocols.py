"""Records nginx serving HTTPS, and times what decrypts and decodes all of that.   usage: protocols.py [REQUESTS]"""

import http.client
import os
import resource
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import c2sr

_PER_CONNECTION = 10
_PAGE = b"<p>Some words that compress well.</p>\n" * 100
_CONFIGURATION = """daemon off; master_process off; pid pid; error_log stderr; events {{}}
http {{
    access_log off; client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate site.pem; ssl_certificate_key site.key; ssl_protocols TLSv1.3;
        root .; gzip on;
    }}
}}
"""
_CERTIFY = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site.test"


def _visit(port: int, requests: int) -> None:
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    for _ in range(500):
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", port)):
                break
        time.sleep(0.02)
    for first in range(0, requests, _PER_CONNECTION):
        link = http.client.HTTPSConnection("127.0.0.1", port, context=context)
        for number in range(first, min(first + _PER_CONNECTION, requests)):
            link.request("GET", f"/page.html?n={number}", headers={"Accept-Encoding": "gzip"})
            link.getresponse().read()
        link.close()


def _record(folder: Path, requests: int) -> Path:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "page.html").write_bytes(_PAGE)
    (folder / "nginx.conf").write_text(_CONFIGURATION.format(port=port))
    certify = [*_CERTIFY.split(), "-keyout", "site.key", "-out", "site.pem"]
    subprocess.run(certify, cwd=folder, check=True, capture_output=True)
    nginx, stop = shutil.which("nginx", path=f"/usr/sbin:{os.path.dirname(sys.executable)}"), threading.Event()

    def visit() -> None:
        try:
            _visit(port, requests)
        finally:
            stop.set()

    threading.Thread(target=visit).start()
    words = [nginx or "nginx", "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]
    c2sr.record_command(words, folder / "nginx.c2sr", cwd=folder, stop=stop)
    return folder / "nginx.c2sr"


def _timed(name: str, work: Callable[[], object]) -> None:
    start = time.monotonic()
    outcome = work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{name:<28}{time.monotonic() - start:7.2f} s {peak:6} MiB so far   {outcome}", flush=True)


def main(requests: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        trace = c2sr.Trace(_record(Path(folder), requests))
        last = f"n={requests - 1}"

        def whole() -> str:
            digests = [each.decoded_sha256 for each in trace.transfers() if each.decoded_size == len(_PAGE)]
            return f"{len(digests):,} pages, with {len(set(digests))} SHA-256"

        _timed("index", lambda: f"{trace.info().events:,} events")
        _timed("transfers", whole)
        for name in ("http.path, the first time", "http.path again"):
            _timed(name, lambda: len(list(trace.events(f'http.path contains "{last}"'))))
        _timed("decoded", lambda: len(list(trace.events(f'decoded contains "{last}"'))))
        _timed("search --wire", lambda: len(trace.search(last, wire=True).hits))
        _timed("search", lambda: len(trace.search(last).hits))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
