"""An interactive attempt by messages, for a front end in another process."""

import queue
import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple

from c2sr.errors import Error
from c2sr.reconstruct.interactive.attendance import Analyst
from c2sr.reconstruct.interactive.hold import Hold
from c2sr.reconstruct.interactive.interaction import Interaction
from c2sr.reconstruct.interactive.terminal import Terminal
from c2sr.reconstruct.results import Reconstruction
from c2sr.reconstruct.search import Series, Watcher

_TURN_SECONDS = 0.05


class News(NamedTuple):
    """What happened: "held", "released", "left", "refused", and of a terminal "opened", "output" and "ended"."""

    what: str
    terminal: int = 0
    text: str = ""
    data: bytes = b""
    event: int = 0


class Order(NamedTuple):
    """What to do: "continue", "stop", "gdb", "shell", and to a terminal "type", "resize" and "close"."""

    what: str
    terminal: int = 0
    data: bytes = b""
    size: tuple[int, int] = 0, 0


class Relay:
    """For one attempt. Any thread may give it orders, and several call `tell`."""

    def __init__(self, tell: Callable[[News], None]) -> None:
        self._tell, self._stop = tell, threading.Event()
        self._terminals: dict[int, Terminal] = {}
        self._at_hold: queue.Queue[str] = queue.Queue()
        self._numbering = threading.Lock()
        self._readers: list[threading.Thread] = []

    def interact(
        self, series: Series, watcher: Watcher, interaction: Interaction, base: int | None, pins: Mapping[str, int]
    ) -> Reconstruction:
        variation = series.vary(interaction)
        if base is None and interaction.uses_zones:
            base = series.search(watcher, pins, {}).deciding.number
        try:
            return series.interact(watcher, Analyst(self._hold, self._read, self._stop), variation, base, pins)
        finally:
            for reader in self._readers:
                reader.join()

    def obey(self, order: Order) -> None:
        terminal = self._terminals.get(order.terminal)
        if order.what == "stop":
            self._stop.set()
        elif not order.terminal:
            self._at_hold.put(order.what)
        elif terminal and order.what == "type":
            terminal.type(order.data, patient=False)  # or a program that reads nothing would hold up "stop"
        elif terminal and order.what == "resize":
            terminal.resize(*order.size)
        elif terminal:
            terminal.close()

    def _read(self, terminal: Terminal) -> None:
        with self._numbering:
            self._terminals[number := len(self._terminals) + 1] = terminal
        self._tell(News("opened", number, terminal.name))
        while data := terminal.read():
            self._tell(News("output", number, data=data))
        self._tell(News("ended", number))

    def _open(self, hold: Hold, name: str) -> None:
        try:
            terminal = hold.gdb() if name == "gdb" else hold.shell()
        except Error as error:
            self._tell(News("refused", text=str(error)))
        else:
            self._readers.append(threading.Thread(target=self._read, args=(terminal,), daemon=True))
            self._readers[-1].start()

    def _hold(self, hold: Hold) -> None:
        """Once gdb has continued the processes, it lasts for as long as a tool is open."""
        self._tell(News("held", text=hold.description, event=hold.event))
        is_told = False
        while not (hold.released and all(terminal.ended for terminal in hold.terminals)):
            if hold.released and not is_told:
                is_told = True
                self._tell(News("released"))
            try:
                wish = self._at_hold.get(timeout=_TURN_SECONDS)
            except queue.Empty:
                continue
            if wish == "continue":
                break
            self._open(hold, wish)
        self._tell(News("left"))
