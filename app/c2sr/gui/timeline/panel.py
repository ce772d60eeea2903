"""The overview, the lanes and the scene's fields, put together."""

from c2sr.gui.investigation import Investigation
from c2sr.gui.scene_bar import SceneBar
from c2sr.gui.timeline.gestures import LanesView
from c2sr.gui.timeline.overview import Overview
from c2sr.gui.widgets.labels import link
from c2sr.gui.widgets.panels import Panel, column, holding, row

_ROOM_ROUND_THE_SCENE = 0.35


class TimelinePanel(Panel):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self.view = LanesView(investigation)
        self.overview = Overview(self.view)
        self.scene_bar = SceneBar(investigation)
        figure = column(self.overview, self.view, grow=self.view)
        lanes = row(figure, self.view.scrollbar, grow=figure, gap=0)
        self.add_page("Timeline", holding(column(lanes, self.scene_bar, grow=lanes)))
        self.tools.addWidget(link("Zoom to scene", self.zoom_to_scene, "Z. The wheel zooms, and dragging pans."))
        self.tools.addWidget(link("Whole trace", self.zoom_out_fully, "F"))

    def zoom_to_scene(self) -> None:
        if span := self.view.scene_span:
            self.view.show_span(span.padded(_ROOM_ROUND_THE_SCENE))

    def zoom_out_fully(self) -> None:
        self.view.show_span(self.view.whole)
