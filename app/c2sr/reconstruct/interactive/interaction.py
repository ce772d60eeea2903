"""What the analyst asks of one attempt."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from c2sr.errors import Error

HOLDS = {"begin": "SBEGIN", "end": "SEND"}
WRAPPERS = ("strace", "valgrind")
MAX_EDIT_BYTES = 256 << 20


@dataclass(frozen=True)
class Interaction:
    """A response is named by an event of its exchange, by its resource or URL, or by both as in "stdin@412"."""

    hold: str | None = None  # "begin" or "end"
    tools: bool = False  # gdb and a shell may be opened at the hold
    expose: Sequence[str | os.PathLike[str]] = ()  # further files and folders, for the tools alone
    under: Sequence[str] = ()  # strace or valgrind, and its options
    terminal: bool = False
    display: bool = False
    files: Mapping[str, bytes] = field(default_factory=dict)  # by path
    responses: Mapping[int | str, bytes] = field(default_factory=dict)  # all of their bytes
    bodies: Mapping[int | str, bytes] = field(default_factory=dict)  # of HTTP responses, not encoded
    debugger: bool = False  # a Python or Perl script runs under pdb or perl -d, whose terminal `on_terminal` gets

    def __post_init__(self) -> None:
        if self.hold is not None and self.hold not in HOLDS:
            raise Error(f"an attempt is held at begin or end, not at {self.hold}")
        if isinstance(self.under, str) or isinstance(self.expose, str):
            raise Error("`under` and `expose` are lists, such as ['strace', '-y']")
        if self.under and (self.under[0] not in WRAPPERS or any("\0" in word for word in self.under)):
            raise Error(f"an attempt runs under {' or '.join(WRAPPERS)}, not under {' '.join(self.under)}")
        if self.under and self.hold:
            raise Error(f"under {self.under[0]} nothing can be held, since no call is matched")
        if self.debugger and self.under:
            raise Error(f"a script runs under its debugger or under {self.under[0]}, and not under both")
        if self.debugger and self.terminal:
            raise Error("under its debugger a script gets the recorded input, so it cannot have a terminal too")
        if self.tools and not (self.hold or self.under):
            raise Error("the tools are opened at a hold, so choose one: begin or end")
        if self.expose and not (self.tools or self.under):
            raise Error("only the tools see what is exposed, and they were not asked for")
        edits = (*self.files.values(), *self.responses.values(), *self.bodies.values())
        if not all(isinstance(content, bytes) for content in edits):
            raise Error("what replaces a file or a response must be bytes")
        if any(len(content) > MAX_EDIT_BYTES for content in edits):
            raise Error(f"what replaces a file or a response may have {MAX_EDIT_BYTES:,} bytes at most")

    @property
    def is_driven(self) -> bool:
        """By hand, so that it takes as long as the analyst likes."""
        return self.terminal or self.display

    @property
    def uses_zones(self) -> bool:
        """Whether a search without the analyst is of use to it. If so, that comes first."""
        return not (self.is_driven or self.under)
