"""The Lineage tab: the graph, how its query stands, and what can be made of it."""

from collections.abc import Callable

from PySide6.QtCore import QPoint, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from c2sr.case import chains
from c2sr.case.case import Item
from c2sr.figures import captions
from c2sr.gui import asking, theme
from c2sr.gui.commands import Command, Menu
from c2sr.gui.context import event_menu, questions_menu
from c2sr.gui.investigation import Draft, Investigation, Spot
from c2sr.gui.lineage.graph import GraphView
from c2sr.gui.lineage.search import Search
from c2sr.gui.lineage.telling import told
from c2sr.gui.lineage.terms import TermsChoice
from c2sr.gui.widgets.forms import thin_bar
from c2sr.gui.widgets.labels import ShortLabel, link, sentence
from c2sr.gui.widgets.panels import Panel, column, row
from c2sr.gui.widgets.reader import Reader, Span
from c2sr.lineage.values import Lineage, Node
from c2sr.model.entities import Kind
from c2sr.text import count

_WELCOME = "Select bytes in any content, or an event or a resource. Then right-click, and ask “{}” or “{}”"
_PROCESS_HINT = "Ask again with linkage process, which joins all that a program read to all that it wrote afterwards"
_SCENE_HINT = "From the first call to the last: of the whole answer, or of the path to the selected box"
_FIGURE_HINT = "Keep it in the case, for the report: the whole answer, or the path to the selected box"


class LineagePage(QWidget):
    wanted = Signal()  # it has something to show
    bytes_wanted = Signal()

    def __init__(self, investigation: Investigation, side: Panel, show_scene: Callable[[Draft], None]) -> None:
        """What is picked is told in a tab of `side`, or beside the graph while that panel is hidden."""
        super().__init__()
        self._investigation, self._side, self._show_scene = investigation, side, show_scene
        self._kept: Item | None = None  # the figure that is on show, in place of a query's answer
        self._told: list[Span] = []
        self.search, self.graph = Search(investigation, self), GraphView()
        self.terms, self.progress = TermsChoice(self.search), thin_bar()
        self.title, self.state = ShortLabel(middle=True), ShortLabel(colour=theme.MUTED)
        self.title.setFont(theme.font(bold=True))
        self.state.setFont(theme.font(larger=-1))
        self.progress.setFixedWidth(70)
        self.details, self._details_beside = Reader(), Reader()
        self._details_beside.setFixedWidth(340)
        self.cancel, self.fit = link("■ Cancel", self.search.cancel), link("Fit", self.graph.fit, "Or the full size")
        self.possible = link("Follow the possible", self._ask_for_process, _PROCESS_HINT)
        self.scene = link("Make scene", self.make_scene, _SCENE_HINT)
        self.figure = link("Add to report", self.keep_figure, _FIGURE_HINT)
        self.close_link = link("✕", self.search.clear, "Put the answer away, with its marks on the timeline")
        tools = self.terms.linkage, self.terms.budget, self.fit, self.close_link
        top = row(self.title, *tools, grow=self.title, margins=(9, 2, 4, 0), gap=2)
        deeds = self.progress, self.cancel, self.possible, self.scene, self.figure
        bottom = row(self.state, *deeds, grow=self.state, margins=(9, 0, 4, 0), gap=2)
        middle = row(self.graph, self._details_beside, grow=self.graph)
        self.setLayout(column(top, middle, bottom, grow=middle))
        self.setFocusProxy(self.graph)
        side.add_page("Chain", self.details)
        self._connect()
        self._begin()
        self._describe()

    def _connect(self) -> None:
        investigation = self._investigation
        self.search.begun.connect(self._begin)
        self.search.grown.connect(self._grow)
        self.search.changed.connect(self._describe)
        self.search.progressed.connect(lambda share: self.progress.setValue(int(100 * share)))
        self.graph.picked.connect(self._follow_pick)
        self.graph.activated.connect(self.bytes_wanted)
        self.graph.menu_wanted.connect(self._offer_menu)
        investigation.lineage_wanted.connect(self._ask)
        investigation.askers[self] = self._subject
        investigation.selected.connect(self._uncover)
        investigation.figure_wanted.connect(self._recall)
        investigation.commands += [
            Command(Menu.GO, 70, "To the lineage", self.wanted.emit),
            Command(Menu.SCENE, 15, "From the c&hain", self.make_scene, "", _SCENE_HINT, self.scene.isEnabled),
            Command(Menu.CASE, 10, "Keep the chain as a fi&gure", self.keep_figure, "", _FIGURE_HINT, self._can_keep),
        ]

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._details_beside.setVisible(not self._side.isVisible())

    @property
    def found(self) -> Lineage | None:
        return self.search.answer.found if self.search.answer else None

    @property
    def _node(self) -> Node | None:
        chosen, found = self.graph.chosen, self.found
        return found.nodes[chosen.at] if found and chosen and not chosen.is_edge else None

    @property
    def _end(self) -> int | None:
        """Of the path that a scene or a figure takes. None for the whole answer."""
        return node.id if (node := self._node) and 1 < len(self.graph.path) < len(self.search.nodes) else None

    def _can_keep(self) -> bool:
        return bool(self.search.nodes) and not self.search.is_running and self._kept is None

    def _ask(self, forward: bool, ask: asking.Ask) -> None:
        self.search.ask(forward, ask)
        self.wanted.emit()

    def _subject(self) -> asking.Ask | None:
        """The selected box's bytes. Without one, those of the question, so that it can be turned round."""
        if node := self._node:
            return asking.of_node(node)
        return self.search.asked[1] if self.search.asked else None

    def _recall(self, item: Item) -> None:
        assert item.lineage
        self.search.recall(item.lineage)
        self._kept = item
        self.wanted.emit()

    def _ask_for_process(self) -> None:
        self.search.ask_again(self.search.terms._replace(linkage="process"), once=True)

    def _begin(self) -> None:
        self._kept = None
        self.progress.setValue(0)
        self._grow()

    def _grow(self) -> None:
        self.graph.show_answer(self.search.answer)
        self._side.tabs.setTabVisible(self._side.pages.indexOf(self.details), bool(self.found or self.search.asked))
        self._side.tabs.updateGeometry()
        self._tell()

    def _tell(self) -> None:
        answer, path = self.search.answer, self.graph.path if self._end is not None else None
        if (spans := told(answer.found, self.graph.chosen) if answer else []) != self._told:
            self._told = spans
            for reader in (self.details, self._details_beside):
                reader.display(spans)
        lit = (own for node, own in enumerate(answer.events if answer else []) if path is None or node in path)
        self._investigation.set_chain([event for own in lit for event in own])

    def _standing(self) -> tuple[str, theme.Colour]:
        search, found = self.search, self.found
        if search.problem and found:
            return f"Unfinished: {search.problem}", theme.RED
        if search.is_running:
            return f"{search.doing}…" + f" {count(len(search.nodes), 'place')} so far" * bool(found), theme.MUTED
        if found is None:
            return "", theme.MUTED
        words = [count(len(found.nodes), "place"), *[count(found.runs, "run") + " in the sandbox"] * bool(found.runs)]
        words += [f"kept as {self._kept.label}" + ", one path" * self._kept.is_part] if self._kept else []
        if not found.complete:
            why = "cancelled" if search.is_cancelled else "cut short" if self._kept else "a budget ran out"
            return f"Unfinished: {why}. The bytes may lead further · {' · '.join(words)}", theme.YELLOW
        if still_open := {stop.node for stop in found.stops if captions.is_open(stop)}:
            return " · ".join([*words, f"the bytes may lead further at {len(still_open):,}"]), theme.YELLOW
        return " · ".join(words), theme.MUTED

    def _describe(self) -> None:
        search, found = self.search, self.found
        way = asking.WAYS[search.asked[0]] if search.asked else ""
        self.title.say(captions.question(found.forward, found.subject) if found else way)
        self.state.say(*self._standing())
        waiting = "Cancelled before anything was found" if search.is_cancelled else ""
        self.graph.empty = sentence(search.problem) or (waiting if way else _WELCOME.format(*asking.WAYS.values()))
        self.graph.viewport().update()
        if not search.is_running and self.cancel.hasFocus():
            self.graph.setFocus()
        for widget in (self.progress, self.cancel):
            widget.setVisible(search.is_running)
        is_offered = bool(found and found.possible and search.asked) and search.terms.linkage != "process"
        self.possible.setVisible(is_offered and not search.is_running)
        self.close_link.setVisible(bool(found or way))
        self.fit.setEnabled(found is not None)
        self.scene.setText("Make scene" + " of path" * (self._end is not None))
        self.figure.setText(f"Add{' path' * (self._end is not None)} to report")
        self.scene.setEnabled(bool(search.nodes))
        self.figure.setEnabled(self._can_keep())

    def _follow_pick(self) -> None:
        if node := self._node:
            self._select(node)
        self._tell()
        self._describe()
        if self.found:
            self._side.show_page(self.details)

    def _uncover(self) -> None:
        """Once the analyst selects something elsewhere."""
        if self._side.pages.currentWidget() is self.details and not self.graph.hasFocus():
            self._side.tabs.setCurrentIndex(0)

    def _select(self, node: Node) -> None:
        """With its first stretch of bytes marked in the content."""
        investigation, model = self._investigation, self._investigation.model
        event, resource = model.find_event(node.event), model.find_resource(node.resource or "")
        spot = None
        if resource and node.ranges and node.action not in ("got", "passed"):
            if node.conversation:
                spot = Spot(*node.ranges[0], node.conversation, node.action == "wrote")
            elif resource.kind == Kind.RANDOM_ACCESS:
                spot = Spot(*node.ranges[0], version=node.events[-1] if node.events else None)
        if event:
            investigation.select_event(event, resource, spot)
        elif resource:
            investigation.select_resource(resource, spot)

    def _complain(self, message: str) -> None:
        self.state.say(f"{sentence(message)}.", theme.RED)

    def make_scene(self) -> None:
        found, end, library = self.found, self._end, self._investigation.document.library

        def take(edges: tuple[int, int]) -> None:
            self._show_scene(Draft(*edges))
            self.state.say("The scene now runs from event {} to event {}.".format(*edges), theme.GREEN)

        if found:
            path = chains.path_to(found, end)
            self._investigation.jobs.start(self, lambda _: chains.scene_of(library, path), take, self._complain)

    def keep_figure(self) -> None:
        found, end, kept = self.found, self._end, list[Item]()

        def confirm() -> None:
            if kept and self.found is found:
                self.state.say(f"Kept as {kept[0].label} of the case. The report will have it.", theme.GREEN)

        if found:
            self._investigation.case.change(lambda case: kept.append(case.figure(found, to=end)), confirm)

    def _offer_menu(self, place: QPoint) -> None:
        if not self.found:
            return
        event = self._investigation.model.find_event(node.event) if (node := self._node) else None
        menu = (
            event_menu(self, self._investigation, event, ask=self._subject())
            if event
            else questions_menu(self, self._investigation, self._subject())
        )
        first = next(iter(menu.actions()), None)
        own = [menu.addAction("Open its bytes", self.bytes_wanted.emit)] if node else []
        for button in (self.scene, self.figure):
            own.append(menu.addAction(button.text(), button.click))
            own[-1].setEnabled(button.isEnabled())
        if first:
            menu.insertActions(first, own)
            menu.insertSeparator(first)
        menu.popup(place)
