"""A second root beside the stage, for the analyst's tools. It is filled as a stage is, by `record.cell`."""

import os

from c2sr._native import built
from c2sr.sandbox.holder import ANNEX_MOUNT, LAUNCHER, PRIVATE, STAGE_MOUNT, Sandbox

STAGE = b"/stage"  # where the tools find the stage
TOOLS = b"/%s/tools" % PRIVATE  # and where the stage finds the tools, if it is shown them
_SCRATCH_BYTES, _SCRATCH_FILES = 1 << 30, 10_000
_TERMINAL = b"/dev/tty"  # which only ever leads to the terminal of whoever opens it


class Annex:
    def __init__(self, sandbox: Sandbox, copied_bytes: int, copied_files: int) -> None:
        self._sandbox, self.owner = sandbox, sandbox.owner
        self.root = sandbox.make_annex(copied_bytes + _SCRATCH_BYTES, copied_files + _SCRATCH_FILES)
        for folder in (PRIVATE, STAGE[1:], b"dev"):
            os.mkdir(folder, dir_fd=self.root)
            os.chmod(folder, 0o755, dir_fd=self.root)
        # The stage has a launcher too, but the target could have replaced that.
        with open(built("c2sr-launcher"), "rb") as launcher:
            self._write(LAUNCHER, launcher.read())
        self._write(_TERMINAL, b"")
        self.show(_TERMINAL)

    def _write(self, path: bytes, data: bytes) -> None:
        with open(os.open(path[1:], os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=self.root), "wb") as file:
            os.fchmod(file.fileno(), 0o755)
            file.write(data)

    def show(self, path: bytes) -> None:
        self._sandbox.bind(path, ANNEX_MOUNT, path)

    def cover(self, path: bytes, by: bytes) -> None:
        self._sandbox.bind(ANNEX_MOUNT + by, ANNEX_MOUNT, path, writable=True)

    def freeze(self, path: bytes) -> None:
        self._sandbox.bind(ANNEX_MOUNT + path, ANNEX_MOUNT, path)

    def move_proc(self) -> None:
        """The stage keeps its own."""
        self._sandbox.bind(b"%s/%s/proc" % (STAGE_MOUNT, PRIVATE), ANNEX_MOUNT, b"/proc", writable=True)

    def take_in_stage(self) -> None:
        self._sandbox.bind(STAGE_MOUNT, ANNEX_MOUNT, STAGE, writable=True)

    def show_on_stage(self) -> None:
        """Only before the target runs."""
        os.mkdir(TOOLS[1:], dir_fd=self._sandbox.root)
        self._sandbox.bind(ANNEX_MOUNT, STAGE_MOUNT, TOOLS)

    def close(self) -> None:
        os.close(self.root)
