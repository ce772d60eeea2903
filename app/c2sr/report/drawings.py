"""The report's figures, as SVG: the timeline, the process tree and automata."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from c2sr.clock import Timing
from c2sr.figures.automaton import Fold, lay_out
from c2sr.figures.tree import Tree
from c2sr.index.library import Library
from c2sr.model.entities import Event, Kind, Process, Resource
from c2sr.model.summary import ending_text
from c2sr.report.voice import Voice, in_drawing
from c2sr.text import count, duration

WIDTH = 680
MAX_ROWS = 36
_ROW, _GUTTER, _BINS, _TICKS = 17, 190, 240, 4
_CHARACTER = 5.75  # of the monospaced font, at its size
INK, MUTED, _RULE, _RED, _GREEN = "#1a1f27", "#566070", "#d0d5dd", "#b3340f", "#00795a"
_COLOURS = {Kind.SEQUENTIAL: "#a86400", Kind.RANDOM_ACCESS: "#0a6cb0", Kind.TIMING: "#a8447f", None: "#4a5568"}


class Figure(NamedTuple):
    drawing: Markup
    caption: str


class Canvas:
    def __init__(self, width: float = WIDTH) -> None:
        self._width = round(width)
        self._parts: list[Markup] = []

    def shape(self, name: str, **values: object) -> None:
        pairs = (Markup(' {}="{}"').format(key.replace("_", "-"), _number(value)) for key, value in values.items())
        self._parts.append(Markup("<{}{}/>").format(name, Markup().join(pairs)))

    def text(
        self, x: float, y: float, words: str, colour: str = INK, anchor: str = "start", room: float = WIDTH
    ) -> None:
        most = int(min(room, self._width - x if anchor == "start" else room) / _CHARACTER)
        if len(words) > most:
            words = "…" + words[1 - most :] if words.startswith("/") and " " not in words else words[: most - 1] + "…"
        frame = Markup('<text x="{}" y="{}" fill="{}" text-anchor="{}">{}</text>')
        self._parts.append(frame.format(_number(x), _number(y + 3.3), colour, anchor, in_drawing(words)))

    def line(self, points: Sequence[tuple[float, float]], colour: str = _RULE, **more: object) -> None:
        self.shape(
            "polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points), fill="none", stroke=colour, **more
        )

    def finish(self, height: float, label: str) -> Markup:
        frame = Markup(
            '<svg role="img" aria-label="{0}" viewBox="0 0 {1} {2}" width="{1}" height="{2}" '
            'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="9.5">{3}</svg>'
        )
        return frame.format(label, self._width, round(height), Markup().join(self._parts))


def _number(value: object) -> object:
    return round(value, 1) if isinstance(value, float) else value


def timeline(
    library: Library,
    voice: Voice,
    lanes: Sequence[Process | Resource],
    marks: Sequence[tuple[str, Event]],
    scene: tuple[Event, Event] | None,
) -> Figure:
    canvas, order, model = Canvas(), library.order, library.model
    first, length = int(order.times[0]), max(int(order.times[-1]) - int(order.times[0]), 1)
    width, top = WIDTH - _GUTTER - 14, 20
    bottom = top + _ROW * len(lanes)

    def x_of(time: int) -> float:
        return _GUTTER + width * min(max((time - first) / length, 0), 1)

    if scene:
        left, right = (x_of(event.time) for event in scene)
        canvas.shape("rect", x=left, y=top, width=max(right - left, 1.0), height=bottom - top, fill="#def3ea")
    for gap in model.gaps[:200]:
        edges = (model.events[min(model.row_of(id), len(model.events) - 1)] for id in (gap.first, gap.last))
        left, right = (x_of(event.time) for event in edges)
        canvas.shape("rect", x=left, y=top - 4, width=max(right - left, 2.0), height=4, fill="#826a00")
    for tick in range(_TICKS + 1):
        x = x_of(time := first + length * tick // _TICKS)
        canvas.line([(x, top), (x, bottom)])
        canvas.text(
            x, 7, voice.clock.tick(time, 3), MUTED, "start" if not tick else "end" if tick == _TICKS else "middle"
        )
    canvas.text(0, 7, voice.clock.heading(first), MUTED)
    edges_of_bins = np.searchsorted(order.times, [first + length * n // _BINS + (n == _BINS) for n in range(_BINS + 1)])
    for at, lane in enumerate(lanes):
        y, kind = top + _ROW * (at + 0.5), lane.kind if isinstance(lane, Resource) else None
        ranks = order.of_resource(lane.index) if kind else order.of_process(lane.index)
        title = lane.title if isinstance(lane, Resource) else f"{lane.image.name} {lane.pid or '?'}"
        canvas.text(0, y, voice.plain(title), _COLOURS[kind], room=_GUTTER - 8)
        canvas.line([(_GUTTER, y), (_GUTTER + width, y)], "#e9ecf0")
        counts = np.diff(np.searchsorted(ranks, edges_of_bins.astype(ranks.dtype)))
        heights = 5 + 8 * np.log1p(counts) / np.log1p(max(counts.max(initial=0), 1))
        bars = (
            f"M{_GUTTER + width * (n + 0.5) / _BINS:.1f} {y - heights[n] / 2:.1f}v{heights[n]:.1f}"
            for n in np.flatnonzero(counts)
        )
        canvas.shape("path", d="".join(bars) or "M0 0", stroke=_COLOURS[kind], stroke_width=width / _BINS + 0.1)
    groups: list[tuple[float, list[str]]] = []
    for mark, event in sorted(marks, key=lambda pair: pair[1].time):
        canvas.line([(x := x_of(event.time), top), (x, bottom + 3)], _RED, stroke_width=0.6)
        if groups and x - groups[-1][0] < 24:
            groups[-1][1].append(mark)
        else:
            groups.append((x, [mark]))
    for x, names in groups:
        for line, mark in enumerate(names[:5] + ["…"] * (len(names) > 5)):
            canvas.text(x, bottom + 10 + 10 * line, mark, _RED, "middle")
    extent = "in the order of its events" if voice.clock.timing == Timing.NONE else duration(length)
    notes = [f"The whole recording, {extent}. A taller bar is more calls."]
    notes += ["Red lines are the leads."] * bool(marks) + ["Green is the last reconstructed scene."] * bool(scene)
    notes += ["Brown marks at the top are gaps."] * bool(model.gaps)
    depth = max((min(len(names), 6) for _, names in groups), default=0)
    return Figure(canvas.finish(bottom + 8 + 10 * depth, "Timeline"), " ".join(notes))


def _shown(processes: list[Process], wanted: Sequence[Process]) -> set[Process]:
    """The wanted ones with their ancestors, and then the first others."""
    shown: set[Process] = set()
    for process in (*wanted, *processes[: 4 * MAX_ROWS]):
        line: list[Process] = []
        each: Process | None = process
        while each and each not in shown and len(line) <= MAX_ROWS:
            line, each = [*line, each], each.parent
        if len(shown) + len(line) <= MAX_ROWS:
            shown.update(line)
    return shown


def process_tree(library: Library, voice: Voice, marked: Sequence[Process]) -> Figure:
    canvas, processes = Canvas(), library.model.processes
    shown, places = _shown(processes, marked), dict[Process, tuple[float, float]]()
    ahead = sorted((process for process in shown if process.parent is None), key=lambda process: -process.index)
    while ahead:
        process = ahead.pop()
        above = places.get(process.parent) if process.parent else None
        x, y = places[process] = min(above[0] + 16, 300) if above else 6.0, _ROW * (len(places) + 0.5)
        colour = _RED if process in marked else INK
        if above:
            canvas.line([(above[0], above[1] + 4), (above[0], y), (x - 4, y)], "#aab3c4")
        canvas.shape("circle", cx=x, cy=y, r=3.2, fill=colour)
        words = voice.words(process.image.argv, 200) or voice.plain(process.image.name)
        canvas.text(x + 8, y, f"{process.pid or '?'} {words}", colour, room=WIDTH - x - 118)
        canvas.text(WIDTH, y, ending_text(process), MUTED, "end")
        ahead += [child for child in reversed(process.children) if child in shown]
    some = f"{len(places):,} of " * (len(places) < len(processes))
    caption = f"{some}{count(len(processes), 'process', 'processes')}, each with its id and its last command."
    caption += " Those in a lead are red." * bool(marked)
    return Figure(canvas.finish(_ROW * len(places) + 2, "Process tree"), caption)


def automaton(tree: Tree, voice: Voice, title: str, serving: bool) -> Figure:
    canvas, nodes, colour = Canvas(), lay_out(tree).nodes, _COLOURS[Kind.SEQUENTIAL]
    step, shown = 2 * _ROW - 3, nodes[: MAX_ROWS // 2]

    def place(column: int, row: int) -> tuple[float, float]:
        return 10.0 + 22 * column, 10.0 + step * row

    def label(text: str, is_sent: bool) -> str:
        """Only a line of HTTP is known to be no payload."""
        is_payload = not tree.note.startswith("HTTP") and text != "no reply"
        return "" if voice.masker.is_on and is_payload and (is_sent or serving) else voice.plain(text, 200, True)

    for node in shown:
        x, y = place(node.column, node.row)
        if node.parent:
            above = place(node.parent.column, node.parent.row)
            turn = [(above[0], y - step + 12), (x, y - step + 12)] * (above[0] != x)
            canvas.line([(above[0], above[1] + 8), *turn, (x, y - 12)], MUTED)
            canvas.shape("path", d=f"M{x - 3} {y - 13}h6l-3 5z", fill=MUTED)
        if isinstance(state := node.shows, Fold):
            canvas.text(x - 3, y, f"⋮ {state.label}", MUTED)
            continue
        canvas.shape("circle", cx=x, cy=y, r=8, fill="#fff", stroke=colour, stroke_width=1.3)
        canvas.text(x, y, str(state.number or "S"), INK, "middle")
        if state.parent:
            visit = state.visits[0]
            sent = label(state.transition, True) or f"{count(visit.request.size, 'byte')}, not shown"
            received = label(state.label, False) or f"{count(visit.reply.size, 'byte')}, not shown"
            canvas.text(x + 14, y - 14, f"→ {sent}", MUTED)
            canvas.text(x + 14, y - 1, f"← {received}  (event {visit.first.id})")
    note = f" {voice.plain(tree.note)}." * bool(tree.note) + " Its first states only." * (len(shown) < len(nodes))
    caption = f"{title}. An arrow is what the program sent, and a state what it then received.{note}"
    return Figure(canvas.finish(step * (len(shown) - 1) + 21, "Automaton"), caption)
