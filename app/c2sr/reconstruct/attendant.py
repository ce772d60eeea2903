"""Where the analyst can take part in an attempt. This one never does: `interactive` has the one that does."""

import contextlib

from c2sr.model.entities import Event
from c2sr.sandbox.holder import DEVICES, Sandbox
from c2sr.trace.entries import Header, Inherited
from c2sr.trace.writer import TraceWriter


class Attendant:
    altered = ""  # as the attempt's header has it
    devices: tuple[bytes, ...] = DEVICES
    is_driven = False  # by hand, so that its threads keep no recorded turns
    holds_at_begin = False  # until it has

    @property
    def is_untimed(self) -> bool:
        """Whether no time limit runs now, and no wait is skipped."""
        return False

    @property
    def terminal(self) -> int | None:
        """The descriptor that takes the place of the program's terminal."""
        return None

    @property
    def further(self) -> tuple[Inherited, int] | None:
        """A descriptor that the recorded command did not have, and ours that it is to be a copy of."""
        return None

    def furnish(self, sandbox: Sandbox, header: Header, writer: TraceWriter, cleanup: contextlib.ExitStack) -> None:
        """Once the files are on the stage."""

    def watch(self, table: bytes) -> bytes:
        return table

    def command(self, program: bytes, argv: list[bytes]) -> tuple[bytes, list[bytes]]:
        return program, argv

    def environment(self, env: list[bytes]) -> list[bytes]:
        return env

    def launched(self) -> None:
        pass

    def hold_at_begin(self, event: Event) -> None:
        """Returns when the attempt may go on. `event` is the attempt's own."""

    def reason_to_stop(self) -> str:
        return ""

    def freeze_at_end(self) -> bool:
        """Whether the processes now stand still, and are to outlive the attempt's trace."""
        return False

    def conclude(self, inherited: list[Inherited]) -> None:
        """Before the trace is sealed."""

    def hold_at_end(self, event: Event) -> None:
        pass
