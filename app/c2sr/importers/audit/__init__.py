"""Logs of Linux's audit system. A first pass sorts their records by stamp, and a second makes the events."""

from collections.abc import Iterator

from c2sr.clock import Timing
from c2sr.errors import Error
from c2sr.importers.audit.events import Events, Node
from c2sr.importers.audit.lines import SERIALS, SHARE, Scanner
from c2sr.importers.audit.losses import Gaps, Losses
from c2sr.importers.audit.ordering import Piece, Sorter, joined
from c2sr.importers.sink import Sink
from c2sr.importers.sources import LogFile
from c2sr.importers.times import Calendar
from c2sr.text import count, decode, encode, printable
from c2sr.trace.entries import OPEN_END
from c2sr.trace.records import PID_BITS

MAX_EVENT_BYTES = 32 << 20  # the longest command line takes 13 MiB
MAX_MIXED_NODES = 512
_NAMED_NODES = 10
_PIECES_PER_REPORT, _PIECE_BYTES = 4096, 200


def _names(nodes: list[bytes]) -> str:
    names = [printable(decode(node)) or "one without a name" for node in nodes[:_NAMED_NODES]]
    return ", ".join(names) + f" and {len(nodes) - _NAMED_NODES:,} more" * (len(nodes) > _NAMED_NODES)


def _choose_nodes(scanner: Scanner, sink: Sink) -> dict[bytes, int]:
    """The numbers of the machines to import."""
    nodes, wanted = list(scanner.nodes), encode(sink.header.host)
    named = [node for node in nodes if node]
    # audit.log names no machine, while syslog's copy of it does.
    if len(nodes) < 2 or (len(named) == 1 and named[0] not in scanner.declared):
        sink.header.host = sink.header.host or printable(decode(named[0] if named else b""))
        if len(nodes) > 1:
            sink.caveats.append(f"records that name no machine are taken to be from {_names(named)}, like the others")
        return dict.fromkeys(nodes, 0)
    if wanted:
        if wanted not in nodes and b"" not in nodes:
            raise Error(f"the log has no record of {sink.header.host}; its machines are {_names(nodes)}")
        wanted = wanted if wanted in nodes else b""
        sink.caveats.append(f"other machines' records are left out: {_names([n for n in nodes if n != wanted])}")
        return {wanted: 0}
    if len(nodes) > MAX_MIXED_NODES:
        raise Error(f"the log is of {len(nodes):,} machines; choose one with --host: {_names(nodes)}")
    text = (
        f"the log is of {len(nodes)} machines ({_names(nodes)}), whose files are not told apart here, and each further "
        f"one has {1 << PID_BITS:,} more added to its pids; --host imports just one"
    )
    sink.gap("machines", text, 1, OPEN_END)
    return {node: number for number, node in enumerate(nodes)}


def _grouped(sorter: Sorter, by_node: bool, sink: Sink) -> Iterator[list[Piece]]:
    """Each event's pieces."""
    pieces: list[Piece] = []
    texts: set[bytes] = set()
    key, node, size = -1, b"", 0
    for done, piece in enumerate(sorter):
        if not done % _PIECES_PER_REPORT:
            sink.report(SHARE + (1 - SHARE) * done / sorter.count)
        if piece[0] != key or (by_node and piece[1] != node):
            if pieces:
                yield pieces
            key, node, pieces = piece[0], piece[1], [piece]
            continue
        if len(pieces) == 1:
            texts, size = {pieces[0][4]}, len(pieces[0][4])
        if piece[4] in texts:
            continue
        if (size := size + len(piece[4]) + _PIECE_BYTES) > MAX_EVENT_BYTES:
            _reject(piece, sink, 0)
        else:
            texts.add(piece[4])
            pieces.append(piece)
    if pieces:
        yield pieces


def _add_events(sorter: Sorter, nodes: dict[bytes, Node], sink: Sink, gaps: Gaps) -> None:
    events = Events(sink, gaps)
    for pieces in _grouped(sorter, len(set(nodes.values())) == len(nodes), sink):
        first = pieces[0]
        if (node := nodes.get(first[1])) is None:
            continue
        text, lines = joined(pieces) if len(pieces) > 1 else (first[4], (first[5] or first[4]).split(b"\n"))
        if not events.add(node, first, text, lines):
            for piece in pieces:
                _reject(piece, sink, events.count)
    events.flush()


def _reject(piece: Piece, sink: Sink, event: int) -> None:
    for number, line in enumerate(piece[4].split(b"\n"), piece[3]):
        sink.not_understood(sink.logs[piece[2]], number, line, event)


def read(logs: list[LogFile], sink: Sink, calendar: Calendar) -> None:
    sink.header.imported = "auditd"
    sink.header.lacks.append("writes")
    with sink.scratch() as spool:
        sorter, gaps = Sorter(spool), Gaps(sink)
        scanner = Scanner(logs, sink, calendar, sorter)
        for log in logs:
            scanner.read(log)
        if len(timings := scanner.dates.timings) > 1:
            needed = "--date and --zone" if Timing.NO_DATE in timings else "--zone"
            raise Error(f"some records have true times and others local ones; give {needed} to put them in one order")
        sink.header.timing = str(next(iter(timings), Timing.TRUE))
        numbers = _choose_nodes(scanner, sink)
        origin = scanner.first_serial - SERIALS // 2
        machines = {number: Node(number, Losses(gaps, origin)) for number in numbers.values()}
        _add_events(sorter, {name: machines[number] for name, number in numbers.items()}, sink, gaps)
    for machine in machines.values():
        machine.losses.finish()
    gaps.finish()
    if scanner.unstamped:
        text = (
            "the journal's text has no serial numbers, so records are joined by their order alone, and lost ones "
            "do not show"
        )
        sink.gap("unstamped", text, 1, OPEN_END)
    if scanner.repeated:
        sink.caveats.append(
            f"{count(scanner.repeated, 'record')} of the kernel's log went unread, since the journal has its own copies"
        )
