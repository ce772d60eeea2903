"""The lanes on screen as one image."""

import numpy as np
from numpy.typing import NDArray
from PySide6.QtGui import QColor

from c2sr.gui.timeline.lanes import Lane, Lanes
from c2sr.gui.timeline.span import TimeSpan

LANE_PIXELS = 18
_MARK_MARGIN, _BAR_MARGIN = 3, 6
_BAR_OPACITY = 70
_OUTSIDE_SCENE = 0.45


def render(
    lanes: Lanes, visible: list[Lane], times: NDArray[np.float64], span: TimeSpan, scene: TimeSpan | None, width: int
) -> NDArray[np.uint8]:
    """RGBA by row and column. A mark is brighter where events are denser, and dimmer outside the scene."""
    image = np.zeros((max(len(visible), 1), LANE_PIXELS, width, 4), np.uint8)
    edges = np.linspace(*span, width + 1)
    light = np.ones(width)
    if scene:
        light[(edges[1:] + span.length / width < scene.start) | (edges[:-1] > scene.end)] = _OUTSIDE_SCENE
    for strip, lane in zip(image, visible, strict=False):
        if not lane.has_marks:
            continue
        branch, colour = lane.branch, QColor(lane.branch.colour)
        strip[..., :3] = colour.red(), colour.green(), colour.blue()
        if branch.process and len(branch.rows):
            alive = (edges[1:] >= times[branch.rows[0]]) & (edges[:-1] <= times[branch.rows[-1]])
            strip[_BAR_MARGIN:-_BAR_MARGIN, :, 3] = alive * light * _BAR_OPACITY
        counts = lanes.counts(branch, span, width)
        counts[1:] = np.maximum(counts[1:], counts[:-1])  # one pixel would be too thin to see
        marked = counts > 0
        opacity = np.minimum(205 + 16 * np.log2(counts[marked]), 255) * light[marked]
        strip[_MARK_MARGIN:-_MARK_MARGIN, marked, 3] = opacity
    return image.reshape(-1, width, 4)
