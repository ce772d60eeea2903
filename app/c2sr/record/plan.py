"""Writes the steps that native/runtime/launcher.c carries out."""

import os


class Plan:
    def __init__(self) -> None:
        self._words: list[bytes] = []

    def _step(self, *words: bytes | int) -> None:
        self._words += [b"%x" % word if isinstance(word, int) else word for word in words]

    def close(self, fd: int) -> None:
        self._step(b"c", fd)

    def duplicate(self, fd: int, new: int) -> None:
        self._step(b"d", fd, new)

    def enter(self, folder: bytes) -> None:
        self._step(b"f", folder)

    def ignore(self, signal: int) -> None:
        self._step(b"i", signal)

    def limit(self, resource: int, value: int) -> None:
        self._step(b"l", resource, value)

    def open(self, fd: int, path: bytes, flags: int, offset: int) -> None:
        self._step(b"o", fd, flags, offset, path)

    def confine(self) -> None:
        self._step(b"s")

    def take_terminal(self, fd: int) -> None:
        self._step(b"t", fd)

    def umask(self, mask: int) -> None:
        self._step(b"u", mask)

    def execute(self, ticket: bytes, path: bytes, argv: list[bytes], env: list[bytes]) -> int:
        """Ends the plan, and returns a descriptor that holds it."""
        self._step(b"x", ticket, path, len(argv), *argv, len(env), *env)
        return self._stored()

    def execute_plainly(self, path: bytes, argv: list[bytes], env: list[bytes]) -> int:
        """The same, without the runtime."""
        self._step(b"e", path, len(argv), *argv, len(env), *env)
        return self._stored()

    def _stored(self) -> int:
        fd = os.memfd_create("c2sr-plan")
        with open(fd, "wb", closefd=False) as file:
            file.write(b"\0".join([*self._words, b""]))
        return fd
