"""A web server with state. usage: desk.py threads|forks|loop BACKEND_PORT [PEM]"""

import os
import socket
import socketserver
import subprocess
import sys
import time

if sys.argv[1] == "loop":  # each attempt repeats the imports, and this one costs more than all the rest
    import asyncio

sessions, switches = set(), set()
log = open("desk.log", "ab", buffering=0)  # noqa: SIM115


def read(name):
    with open(name, "rb") as file:
        return file.read()


def answer(line, memory):
    _, verb, argument = line.split()[1].split(b"/")
    if verb == b"login":
        sessions.add(token := os.urandom(8).hex().encode())
        return token
    if verb == b"secret":
        return read("page") if argument in sessions else b"who are you?"
    if verb == b"call":
        memory["name"] = argument
    if verb == b"who":
        return memory.get("name", b"nobody")
    if verb == b"switch":
        switches.add(argument)
    if verb == b"is":
        return b"on" if argument in switches else b"off"
    if verb == b"put":
        with open("drawer", "wb") as file:
            file.write(argument)
    if verb == b"run":
        subprocess.run(["sh", "-c", 'echo "$0" > ran', argument], check=True)
    if verb == b"lazy":
        memory = sys.modules[__name__].__dict__
        return memory.get("lazy") or memory.setdefault("lazy", read("lazy"))
    if verb == b"quit":
        os._exit(0)
    return read(argument) if verb == b"get" else b"ok"


def reply(line, body, address):
    log.write(b"%.3f %s %s\n" % (time.time(), repr(address).encode(), line.strip()))
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        memory = {}
        while line := self.rfile.readline():
            while self.rfile.readline().strip():
                pass
            if b"/quit/" in line and sys.argv[1] == "forks":
                os.kill(os.getppid(), 9)
            self.wfile.write(reply(line, answer(line, memory), self.client_address))


async def handle(reader, writer):
    """It asks the backend first, so that requests overlap."""
    while line := (await reader.read(1000)).partition(b"\n")[0]:
        body = answer(line, {})
        heard, asked = await asyncio.open_connection("127.0.0.1", int(sys.argv[2]))
        asked.write(line + b"\n\r\n")
        body += (await heard.readuntil(b"."))[-6:]
        asked.close()
        writer.write(reply(line, body, writer.get_extra_info("peername")))


async def loop():
    server = await asyncio.start_server(handle, sock=(listener := socket.create_server(("127.0.0.1", 0))))
    print(listener.getsockname()[1], flush=True)
    await server.serve_forever()


read("page")
with open("drawer", "wb") as drawer:
    drawer.write(b"empty")
if sys.argv[1] == "loop":
    asyncio.run(loop())
kind = socketserver.ThreadingTCPServer if sys.argv[1] == "threads" else socketserver.ForkingTCPServer
with kind(("127.0.0.1", 0), Handler) as server:
    if sys.argv[3:]:
        import ssl

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[3])
        server.socket = context.wrap_socket(server.socket, True)
    print(server.server_address[1], flush=True)
    server.serve_forever()
