"""One reconstruction, from the click to the verdict. It keeps the scene that it was run for."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from c2sr.gui.investigation import Draft, Investigation
from c2sr.gui.jobs import Job
from c2sr.reconstruct.results import Attempt, Reconstruction
from c2sr.reconstruct.scene import Scene, choose_scene
from c2sr.reconstruct.search import Options, reconstruct


class Run:
    def __init__(self, draft: Draft, scene: Scene, options: Options) -> None:
        self.draft, self.scene, self.options = draft, scene, options
        self.attempts: dict[int, Attempt | None] = {}  # None from its start until its end
        self.active, self.stopping = True, False
        self.result: Reconstruction | None = None
        self.error = ""

    def is_for(self, scene: Scene | None) -> bool:
        def identity(scene: Scene) -> tuple[object, ...]:
            # Only under the analyst's command does it matter whether an edge was chosen or left at its default.
            return scene.begin, scene.end, scene.command and (scene.command, scene.begin_given, scene.end_given)

        return scene is not None and identity(scene) == identity(self.scene)


class Runner(QObject):
    changed = Signal()

    def __init__(self, investigation: Investigation) -> None:
        super().__init__(investigation)
        self._investigation = investigation
        self._job: Job | None = None
        self.run: Run | None = None

    @property
    def busy(self) -> bool:
        return self.run is not None and self.run.active

    @property
    def ready(self) -> bool:
        return self._investigation.scene is not None and not self.busy

    def start(self, options: Options) -> None:
        scene = self._investigation.scene
        if scene is None or self.busy:
            return
        run = self.run = Run(self._investigation.draft, scene, options)
        library = self._investigation.document.library

        def note(number: int, attempt: Attempt | None) -> None:
            run.attempts[number] = attempt
            self.changed.emit()

        def end(result: Reconstruction | None = None, error: str = "") -> None:
            run.active, run.result, run.error = False, result, error
            if result:
                run.attempts = {attempt.number: attempt for attempt in result.attempts}
            self.changed.emit()

        def work(job: Job) -> Reconstruction:
            whole = choose_scene(library.whole(job.progress), run.draft.begin, run.draft.end, scene.command)
            return reconstruct(
                whole,
                options,
                on_start=lambda number: job.post(partial(note, number, None)),
                on_attempt=lambda attempt: job.post(partial(note, attempt.number, attempt)),
                cancel=job.cancel,
            )

        self._job = self._investigation.jobs.start(self, work, end, lambda error: end(error=error), stopped=end)
        self.changed.emit()

    def stop(self) -> None:
        if self.run and self.run.active and self._job:
            self.run.stopping = True
            self._job.cancel.set()
            self.changed.emit()
