"""The demo's victim: it polls a few sites for news, and runs whatever update one of them offers.

It reads ~/.config/updater.json, which names the demo's own loopback name server and sites.
`updater.py --advert HOST` fetches that site's advert at once, and polls nothing.
"""

import base64
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import time

ROUNDS = 4
PAUSE_SECONDS = 0.04
LAYOUT_SECONDS, QUEUE_SECONDS, VIEW_SECONDS = 0.27, 0.1, 0.05


def now() -> int:
    return time.time_ns() // 10**6


def wait(seconds: float) -> None:
    """time.sleep would read a second clock, and double what there is to explain about the demo's timeline."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGALRM})
    signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.sigwait({signal.SIGALRM})
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGALRM})


def resolve(name: str, server: tuple[str, int]) -> str:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    query = os.urandom(2) + struct.pack(">5H", 0x0100, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, 1, 1)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as resolver:
        resolver.settimeout(5)
        resolver.connect(server)
        resolver.send(query)
        return socket.inet_ntoa(resolver.recv(512)[-4:])


class Site:
    def __init__(self, name: str, port: int, name_server: tuple[str, int]) -> None:
        self.name = name
        self.connection = socket.create_connection((resolve(name, name_server), port))
        self.replies = self.connection.makefile("rb")

    def get(self, path: str) -> bytes:
        self.connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {self.name}\r\nUser-Agent: updater/2.1\r\n\r\n".encode())
        if not self.replies.readline():
            sys.exit(f"updater: {self.name} hung up on {path}")
        length = 0
        while line := self.replies.readline().strip():
            if line.lower().startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
        return self.replies.read(length)

    def close(self) -> None:
        self.replies.close()
        self.connection.close()


def install(encoded: bytes) -> subprocess.Popen[bytes]:
    path = os.path.expanduser("~/.cache/update")
    with open(path, "wb") as file:
        file.write(base64.b64decode(encoded))
    os.chmod(path, 0o700)
    return subprocess.Popen([path, "--quiet"])


def show_advert(site: Site, queue: list[int] | None) -> subprocess.Popen[bytes]:
    """The advertiser is told when its banner was loaded and seen. While polling, a banner waits for its turn."""
    site.get("/banner.js")
    loaded = now()
    wait(LAYOUT_SECONDS)
    if queue is not None:
        queue.append(now())
        wait(QUEUE_SECONDS)
    shown = now()
    wait(VIEW_SECONDS)
    offer = site.get(f"/t/check?os=linux&at={loaded}&shown={shown - loaded}&left={now() - loaded}")
    update = install(site.get(offer.decode()))
    site.close()
    return update


def main() -> None:
    with open(os.path.expanduser("~/.config/updater.json")) as file:
        settings = json.load(file)
    ports, name_server = settings["ports"], tuple(settings["name_server"])
    if sys.argv[1:2] == ["--advert"]:
        sys.exit(show_advert(Site(sys.argv[2], ports[sys.argv[2]], name_server), None).wait())
    updates = []
    queue: list[int] = []
    for number in range(ROUNDS):
        for name in settings["feeds"]:
            site = Site(name, ports[name], name_server)
            feed = json.loads(site.get(f"/feed?round={number}"))
            site.close()
            print(f"{time.strftime('%H:%M:%S')} {name}: {feed['headline']}", flush=True)
            if advertiser := feed.get("advert"):
                updates.append(show_advert(Site(advertiser, ports[advertiser], name_server), queue))
            time.sleep(PAUSE_SECONDS)
    for update in updates:
        update.wait()


if __name__ == "__main__":
    main()
