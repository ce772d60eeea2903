"""The overview, the lanes and the scene's fields, put together."""

from functools import partial

from PySide6.QtWidgets import QMenu

from c2sr.gui.commands import Command, Menu
from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.scene_bar import SceneBar
from c2sr.gui.timeline.clocks import ClockChooser
from c2sr.gui.timeline.gestures import LanesView
from c2sr.gui.timeline.handles import NICKNAMES
from c2sr.gui.timeline.overview import Overview
from c2sr.gui.widgets.labels import drop_down, link
from c2sr.gui.widgets.panels import Panel, column, holding, row

_ROOM_ROUND_THE_SCENE = 0.35
_PAN_SHARE = 0.12
_ARRANGEMENTS = {False: "by resource", True: "by process"}


class TimelinePanel(Panel):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation = investigation
        self.view = LanesView(investigation)
        self.overview = Overview(self.view)
        self.scene_bar = SceneBar(investigation)
        self.clock = ClockChooser(investigation)
        self.arrangement = drop_down(
            self._fill_arrangements, "One lane for each resource, or each process with its own"
        )
        figure = column(self.overview, self.view, grow=self.view)
        lanes = row(figure, self.view.scrollbar, grow=figure, gap=0)
        self.add_page("Timeline", holding(column(lanes, self.scene_bar, grow=lanes)))
        self.tools.addWidget(self.clock)
        self.tools.addWidget(self.arrangement)
        self.tools.addWidget(
            link("Zoom to scene", self.zoom_to_scene, "Z. The wheel, W and S zoom; dragging, A and D pan.")
        )
        self.tools.addWidget(link("Fit", self.zoom_out_fully, "Show the whole trace (F)"))
        self.view.lanes_changed.connect(self._name_arrangement)
        self.scene_bar.likely.changed.connect(self._mark_likely)
        self._name_arrangement()
        investigation.commands += self._commands()

    def zoom_to_scene(self) -> None:
        if span := self.view.scene_span:
            self.view.show_span(span.padded(_ROOM_ROUND_THE_SCENE))

    def zoom_out_fully(self) -> None:
        self.view.show_span(self.view.whole)

    def _is_arranged(self, by_process: bool) -> bool:
        return (self.view.lanes.by_process is not None) == by_process

    def _name_arrangement(self) -> None:
        self.arrangement.setText(f"{_ARRANGEMENTS[self._is_arranged(True)]} ▾")

    def _fill_arrangements(self, menu: QMenu) -> None:
        for by_process, name in _ARRANGEMENTS.items():
            action = menu.addAction(f"Lanes {name}", partial(self.view.show_by_process, by_process))
            action.setCheckable(True)
            action.setChecked(self._is_arranged(by_process))

    def _mark_likely(self) -> None:
        self.view.likely = [beginning.event for beginning in self.scene_bar.likely.found]
        self.view.viewport().update()

    def _uncover(self) -> None:
        if branch := self.view.lanes.branch_of(*self._investigation.selection[1:3]):
            self.view.lanes.uncover(branch)
            self.view.current = branch
            self.view.arrange()
            self.view.reveal_lane(branch)

    def _fold_all(self) -> None:
        self.view.lanes.fold_all()
        self.view.arrange()

    def _commands(self) -> list[Command]:
        view, investigation = self.view, self._investigation
        return [
            Command(Menu.VIEW, 10, "Zoom &in", lambda: view.zoom(1), "W; Ctrl++; Ctrl+="),
            Command(Menu.VIEW, 10, "Zoom &out", lambda: view.zoom(-1), "S; Ctrl+-"),
            Command(Menu.VIEW, 10, "Pan left", lambda: view.pan(-_PAN_SHARE), "A"),
            Command(Menu.VIEW, 10, "Pan right", lambda: view.pan(_PAN_SHARE), "D"),
            Command(Menu.VIEW, 10, "Zoom to the &scene", self.zoom_to_scene, "Z", enabled=lambda: view.scene_span),
            Command(Menu.VIEW, 10, "&Fit the whole trace", self.zoom_out_fully, "F"),
            *(
                Command(
                    Menu.VIEW,
                    11,
                    f"Lanes {name}",
                    partial(view.show_by_process, each),
                    checked=partial(self._is_arranged, each),
                )
                for each, name in _ARRANGEMENTS.items()
            ),
            Command(
                Menu.VIEW,
                11,
                "&Pin or unpin the lane",
                lambda: view.toggle_pin(view.current) if view.current else None,
                "P",
                enabled=lambda: view.current,
            ),
            Command(
                Menu.VIEW,
                11,
                "&Unfold down to the selection",
                self._uncover,
                "U",
                enabled=lambda: any(investigation.selection),
            ),
            Command(Menu.VIEW, 11, "Fold all lanes", self._fold_all),
            *(
                Command(
                    Menu.SCENE,
                    20,
                    f"Move {edge} ({NICKNAMES[edge]}) with the arrow keys",
                    partial(view.hold, edge),
                    keys,
                    "Left and Right go to the next event that passes the filter; with Shift, on the same resource.",
                    partial(investigation.edge, edge),
                )
                for edge, keys in zip(Edge, "[]", strict=True)
            ),
        ]
