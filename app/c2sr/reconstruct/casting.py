"""From a trace and the analyst's choice to a Scene. Of a large trace, only the rows that the scene needs are read."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from c2sr.model.builder import build
from c2sr.model.model import Model
from c2sr.reconstruct.scene import Scene, SceneOrder, choose_scene
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace

if TYPE_CHECKING:
    from c2sr.index.index import Index

WHOLE_RECORDS = 20_000  # up to here, the whole model is as quick as an index and an excerpt


def scene_in(
    trace: Trace,
    order: SceneOrder,
    progress: Progress | None = None,
    whole: Callable[[], Model] | None = None,
    indexed: "Callable[[], Index] | None" = None,
) -> Scene:
    """`whole` and `indexed` are for a caller that keeps the model and the index. Raises Error if there is no scene."""

    def whole_scene() -> Scene:
        trace.require_loadable()
        if progress:
            trace.load(progress)
        return choose_scene(whole() if whole else build(trace, progress), *order)

    if trace.records <= WHOLE_RECORDS and trace.loadable:
        return whole_scene()
    from c2sr.index.index import Index
    from c2sr.reconstruct.outline import Outline

    outline = Outline(indexed() if indexed else Index(trace, progress), order, progress)
    rows = outline.task_rows()
    return whole_scene() if outline.is_most(rows) else outline.scene(rows, outline.stream_rows(rows))
