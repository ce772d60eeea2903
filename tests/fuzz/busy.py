"""Makes many kinds of calls in its folder and on loopback, so that a fuzzer starts from all of them."""

import fcntl
import mmap
import os
import select
import socket
import sys
import time


def files():
    os.mkdir("d")
    fd = os.open("d/a", os.O_RDWR | os.O_CREAT)
    os.writev(fd, [b"one ", b"two\n"])
    os.pwrite(fd, b"far", 5000)
    os.lseek(fd, 2, os.SEEK_SET)
    os.read(fd, 4)
    os.symlink("d/a", "s")
    os.link("d/a", "h")
    os.rename("d", "e")
    os.ftruncate(fd, 4096)
    os.posix_fallocate(fd, 0, 8192)
    with mmap.mmap(fd, 4096) as mapped:
        mapped[:2] = b"hi"
    other = os.open("b", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.write(os.dup2(other, 20), b"more")
    fcntl.fcntl(other, fcntl.F_SETFL, 0)
    os.copy_file_range(fd, other, 10, 0)
    os.sendfile(other, os.open("given", os.O_RDONLY), 0, 100)
    os.write(os.memfd_create("m"), b"memory")
    os.listdir("e")
    os.readlink("s")
    os.chmod("b", 0o700)
    os.chdir("e")
    os.unlink("a")
    os.stat("../h")


def streams():
    server = socket.create_server(("127.0.0.1", 0))
    client = socket.create_connection(server.getsockname())
    served = server.accept()[0]
    client.send(b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n")
    served.recv(5, socket.MSG_PEEK)
    served.recv(100)
    os.sendfile(served.fileno(), os.open("given", os.O_RDONLY), 0, 100)
    served.shutdown(socket.SHUT_WR)
    select.select([client], [], [])
    client.recv(100)
    resolver, asker = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
    resolver.bind(("127.0.0.1", 0))
    question = b"\1a\4test\0\0\1\0\1"
    asker.sendto(b"id\1\0\0\1\0\0\0\0\0\0" + question, resolver.getsockname())
    answer = b"id\x81\x80\0\1\0\1\0\0\0\0" + question + b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4\x7f\0\0\1"
    resolver.sendto(answer, resolver.recvfrom(100)[1])
    asker.recvfrom(100)
    one, two = socket.socketpair()
    reading, writing = os.pipe()
    socket.send_fds(one, [b"x"], [writing])
    passed = socket.recv_fds(two, 1, 1)[1][0]
    if os.fork() == 0:
        os.write(passed, b"child" + os.urandom(4) + str(time.time()).encode())
        os._exit(3)
    os.wait()
    os.splice(reading, os.open("out", os.O_WRONLY | os.O_CREAT), 5)
    os.read(reading, 100)


os.access("the imports end here", os.F_OK)
{"files": files, "streams": streams}[sys.argv[1]]()
