"""The commands for an interactive attempt, and the windows that they open. Those are made when first needed."""

from dataclasses import replace
from functools import cached_property, partial

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from c2sr.gui import theme
from c2sr.gui.attempts.adjuster import Adjuster
from c2sr.gui.attempts.orders import Orders
from c2sr.gui.attempts.run import Runner, order_of
from c2sr.gui.commands import Command, Menu
from c2sr.gui.context import editable
from c2sr.gui.interactive.dialog import InteractionDialog
from c2sr.gui.interactive.editor import Editor
from c2sr.gui.interactive.stage import StageWindow
from c2sr.gui.investigation import Investigation
from c2sr.gui.jobs import Job
from c2sr.reconstruct.interactive.interaction import Interaction
from c2sr.reconstruct.interactive.originals import Original
from c2sr.reconstruct.remote import RemoteSeries
from c2sr.reconstruct.search import Options, Watcher

_RUN_HINT = "Hold the attempt for gdb or a shell, run it under a tool, drive it by hand, or alter what it is given"
_EDIT_HINT = "Edit the selected file or response, and run again. The attempt is labelled as altered"


class Desk(QObject):
    def __init__(
        self, investigation: Investigation, runner: Runner, orders: Orders, adjuster: Adjuster, parent: QWidget
    ):
        super().__init__(parent)
        self._investigation, self._runner, self._orders, self._adjuster = investigation, runner, orders, adjuster
        self._parent = parent
        self.editor: Editor | None = None
        command = partial(Command, Menu.RECONSTRUCT, 15)
        investigation.commands += [
            command("Run &interactively…", self.present, "Ctrl+Shift+I", _RUN_HINT, lambda: runner.ready),
            command("W&hat if…", self._edit_selected, "Ctrl+Shift+E", _EDIT_HINT, self._selected),
        ]
        investigation.edit_wanted.connect(self.edit)

    @cached_property
    def dialog(self) -> InteractionDialog:
        dialog = InteractionDialog(lambda: self._runner.ready, self._parent)
        dialog.run_wanted.connect(self._run)
        dialog.edit_wanted.connect(self.edit)
        for changed in (self._runner.changed, self._investigation.scene_changed):
            changed.connect(dialog.refresh)
        return dialog

    @cached_property
    def stage(self) -> StageWindow:
        return StageWindow(self._runner, self._parent)

    def present(self) -> None:
        self.dialog.present()

    def _selected(self) -> int | str | None:
        return editable(self._investigation.selected_event, self._investigation.selected_resource)

    def _edit_selected(self) -> None:
        if (subject := self._selected()) is not None:
            self.edit(subject)

    def edit(self, subject: int | str) -> None:
        """Only the stage knows which version of a file it gets, and where a response begins and ends."""
        investigation = self._investigation
        if investigation.scene is None:
            self.dialog.present(investigation.problem)
            return
        series = RemoteSeries(
            investigation.document.trace, order_of(investigation.draft, investigation.scene), Options()
        )

        def fetch(job: Job) -> Original:
            try:
                return series.original(Watcher(cancel=job.cancel), subject)
            finally:
                series.close()

        self.dialog.present("Reading what was recorded…", theme.MUTED)
        investigation.jobs.start(self, fetch, self._open_editor, self.dialog.present)

    def _open_editor(self, original: Original) -> None:
        self.dialog.present()
        self.editor = Editor(original, self.dialog.edits.get(original.name), self.dialog)
        self.editor.edited.connect(self.dialog.take)
        self.editor.open()

    def _run(self, interaction: Interaction, keep: str) -> None:
        if self._runner.ready:
            options, adjuster = replace(self._orders.options, keep=keep or None), self._adjuster
            base = adjuster.attempt.number if adjuster.attempt else None
            self.stage.prepare(interaction)
            self._runner.interact(options, interaction, base, adjuster.edits.pins, self.stage.listen)
