"""What a drag on the lanes does. Each is given the pointer's place as it moves."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QPointF

from c2sr.gui.timeline.handles import Handle
from c2sr.gui.timeline.plot import GUTTER, Plot
from c2sr.gui.timeline.raster import LANE_PIXELS
from c2sr.gui.timeline.span import TimeSpan
from c2sr.model.entities import Event

Drag = Callable[[QPointF], None]


def _nearest(plot: Plot, time: float) -> Event | None:
    """Of all that pass the filter."""
    document, shown = plot.document, plot.investigation.shown
    if plot.investigation.mask is None:
        rank = int(document.ranks_at(np.array([time]))[0])
        rows = document.order.rows[max(rank - 1, 0) : rank + 1].tolist()
    else:
        # Rows are nearly in the order of times, so the nearest lies among the neighbours of that moment's row.
        rank = min(int(document.ranks_at(np.array([time]))[0]), len(document.index) - 1)
        at = int(np.searchsorted(np.asarray(shown), document.order.rows[rank])) if len(shown) else 0
        rows = list(shown[max(at - 16, 0) : at + 16])
    return min(map(document.model.at, rows), key=lambda event: abs(document.time_of(event) - time), default=None)


def _time_under(plot: Plot, x: float) -> float:
    return plot.time_at(min(max(x, GUTTER), plot.area.right()))


def pan(plot: Plot, start: QPointF) -> Drag:
    span, first_lane = plot.span, plot.scrollbar.value()

    def move(point: QPointF) -> None:
        plot.scrollbar.setValue(first_lane - int((point.y() - start.y()) / LANE_PIXELS))
        plot.show_span(span.shifted((start.x() - point.x()) * span.length / plot.area.width()))

    return move


def move_handle(plot: Plot, start: QPointF, handle: Handle) -> Drag:
    def move(point: QPointF) -> None:
        lane, x = plot.lane_at(point.y()), point.x()
        if point.y() < plot.area.top() and handle.x is not None:
            x += handle.x - start.x()  # a flag is held some way from its pole
        time = _time_under(plot, x)
        own = plot.marks.nearest(lane.branch, time, plot.span) if lane and lane.has_marks else None
        plot.pointed = lane.branch if lane and own else None
        if event := own or _nearest(plot, time):
            plot.investigation.set_edge(handle.edge, event.id, gesture=move)

    return move


def _set_scene(plot: Plot, span: TimeSpan, text: str, gesture: Drag) -> None:
    found = sorted(event.id for time in span if (event := _nearest(plot, time)))
    if found:
        plot.investigation.set_draft(replace(plot.investigation.draft, begin=found[0], end=found[1]), text, gesture)


def move_scene(plot: Plot, start: QPointF) -> Drag:
    document = plot.document
    span = TimeSpan(*sorted(document.time_of(handle.event) for handle in plot.handles))

    def move(point: QPointF) -> None:
        shift = plot.time_at(point.x()) - plot.time_at(start.x())
        shift = min(max(shift, document.first - span.start), document.last - span.end)
        _set_scene(plot, span.shifted(shift), "moving the scene", move)

    return move


def mark_scene(plot: Plot, start: QPointF) -> Drag:
    def move(point: QPointF) -> None:
        _set_scene(plot, TimeSpan(*(_time_under(plot, each.x()) for each in (start, point))), "marking a scene", move)

    return move
