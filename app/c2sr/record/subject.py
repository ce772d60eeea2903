"""What a recorder needs from the programs that it records, however they come to run."""

import signal
import socket
from abc import ABC, abstractmethod
from collections.abc import Sequence

from c2sr.trace.entries import Entry, Header

ENDING_SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)


class Subject(ABC):
    """The constructor prepares and raises LaunchError; it gets an ExitStack for all that it opens. Nothing runs yet."""

    header: Header
    entries: list[Entry]  # to be stored, such as the inherited descriptors; the recorder takes them out
    root: int  # a descriptor of the programs' /
    proc: int  # and of a /proc with their pids
    runtime: bytes  # where they find the runtime
    listener: socket.socket  # a new Unix stream socket in their network namespace
    contained = False  # they must be given no way to reach the collector but that socket
    mapped: Sequence[tuple[int, int]] = ()  # files that they can change through mappings which they have already
    needs_door = False  # they are in another network namespace than that socket
    may_be_nice = True  # the recorder can lower a thread's priority without being killed for it
    failure = "the runtime could not start; `c2sr doctor` says why"  # if nothing at all was recorded
    notice = ""  # for the analyst; the recorder takes it out
    stopped = ""  # why c2sr killed it, if it did
    status: int | None = None  # the command's once it has ended; 128 + N for signal N

    @abstractmethod
    def start(self, ticket: bytes) -> None:
        """Returns at once. The ticket leads a runtime to the ring."""

    @abstractmethod
    def poll(self) -> bool:
        """Brings `status` up to date, and returns whether any process is left."""

    @abstractmethod
    def signal(self, number: int) -> bool:
        """The recorder got this signal. Returns whether that ends the recording."""

    def leave(self) -> None:  # noqa: B027
        """The ring is closed while processes may still be running."""

    @abstractmethod
    def finish(self) -> None:
        """The recording is over, perhaps early. Returns when the recorder may exit."""
