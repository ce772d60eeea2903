"""From a trace and the analyst's choice to a Scene. Of a large trace, only the rows that the scene needs are read."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from c2sr.errors import Error
from c2sr.model.builder import build
from c2sr.model.model import Model
from c2sr.reconstruct.chatter import chatter_in
from c2sr.reconstruct.scene import Scene, SceneOrder, Trial, Variant, Variants, choose_scene
from c2sr.trace.entries import Derived
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace

if TYPE_CHECKING:
    from c2sr.index.index import Index
    from c2sr.reconstruct.outline import Outline

WHOLE_RECORDS = 20_000  # up to here, the whole model is as quick as an index and an excerpt


def _has_clients(model: Model) -> bool:
    return any(talk.serving and not talk.datagrams for resource in model.resources for talk in resource.conversations)


def _one_request(outline: "Outline", variant: Variant | None) -> Scene | None:
    from c2sr.reconstruct.guesses import Guesses
    from c2sr.reconstruct.serving import Serving

    serving = Serving(outline)
    if not serving.chosen:
        return None
    if variant:
        return serving.scene_of(variant)
    return replace(serving.scene(), variants=lambda first: Guesses(serving, first).variants())


def _unprompted(scene: Scene, variant: Variant | None) -> Scene:
    """What looks unprompted may be a slow reply, so the scene as it is remains to be tried."""

    def plain(_: Trial) -> Variants:
        yield replace(scene, variant=Variant(in_full=True))

    if variant and variant.in_full:
        return replace(scene, variant=variant)
    return replace(scene, unprompted=True, variants=plain) if chatter_in(scene) else scene


def with_own_scene(trace: Trace, order: SceneOrder) -> SceneOrder:
    """A slice's scene is its default, and the way to play that is the one that it was made with."""
    own = trace.derivations[-1] if trace.derivations else None
    if own is None or not own.end or order[:3] not in ((None, None, None), (None, None, []), *_spelled(own)):
        return order
    variant = Variant(tuple(own.added), (), own.why, own.in_full) if own.added or own.in_full else None
    return SceneOrder(own.begin, own.end, own.command or None, order.variant or variant)


def _spelled(own: Derived) -> list[tuple[int, int, list[bytes] | None]]:
    return [(own.begin, own.end, own.command), (own.begin, own.end, own.command or None)]


def scene_in(
    trace: Trace,
    order: SceneOrder,
    progress: Progress | None = None,
    whole: Callable[[], Model] | None = None,
    indexed: "Callable[[], Index] | None" = None,
) -> Scene:
    """`whole` and `indexed` are for a caller that keeps the model and the index. Raises Error if there is no scene."""

    if trace.header.imported:
        from c2sr.reconstruct.borrowing import borrowed_scene

        return borrowed_scene(trace, order, progress or (lambda _: None))
    if order.root:
        raise Error("a recording holds its own programs; only an imported strace log takes a root folder")
    order = with_own_scene(trace, order)

    def whole_scene() -> Scene:
        trace.require_loadable()
        if progress:
            trace.load(progress)
        return choose_scene(whole() if whole else build(trace, progress), *order[:3])

    has_edges = order.begin is not None and order.end is not None
    small = whole_scene() if trace.records <= WHOLE_RECORDS and trace.loadable else None
    if small and not small.is_free and not (has_edges and _has_clients(small.model)):
        return _unprompted(small, order.variant)
    from c2sr.index.index import Index
    from c2sr.reconstruct.outline import Outline

    outline = Outline(indexed() if indexed else Index(trace, progress), order, progress)
    if outline.sketch.is_free:
        from c2sr.reconstruct.free_rows import free_rows

        return outline.scene(free_rows(outline.sheet, outline.in_task))
    if has_edges and (scene := _one_request(outline, order.variant)):
        return scene
    if small or outline.is_most(rows := outline.task_rows()):
        return _unprompted(small or whole_scene(), order.variant)
    return _unprompted(outline.scene(rows, outline.stream_rows(rows)), order.variant)
