"""The calls that choose a scene and run it again."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

from c2sr.api.opened import Opened, Path
from c2sr.errors import Error
from c2sr.reconstruct.results import Attempt, Reconstruction
from c2sr.text import decode
from c2sr.values import (
    Alike,
    Beginning,
    Page,
)

if TYPE_CHECKING:
    from c2sr.reconstruct.interactive.hold import Hold
    from c2sr.reconstruct.interactive.interaction import Interaction
    from c2sr.reconstruct.interactive.terminal import Terminal


class Scenes(Opened):
    def beginnings(self, end: int) -> list[Beginning]:
        """Likely SBEGINs for this SEND, the likeliest first."""
        from c2sr.lineage.beginnings import likely_beginnings

        model = self._library.model
        found = likely_beginnings(self._library, self._traffic, model.event(end))
        return [Beginning(e.id, e.call.name, e.resource.name if e.resource else None, why) for e, why in found]

    def alike(self, begin: int, end: int | None = None) -> list[Alike]:
        """The recorded requests that are like SBEGIN's, each with the scene moved to it."""
        from c2sr.reconstruct.alike import alike_of

        model = self._library.model
        found = alike_of(self._library, model.event(begin), None if end is None else model.event(end))
        return [Alike(*each) for each in found]

    def page(self, begin: int) -> Page | None:
        """The page that a browser's call seems to belong to, by Referer and Origin, and the command that opens it."""
        from c2sr.reconstruct.browsers import page_of

        page = page_of(self._library, self._library.model.event(begin))
        return page and Page(page.url, page.event, [decode(word) for word in page.command])

    def reconstruct(
        self,
        begin: int | None = None,
        end: int | None = None,
        command: Sequence[Path] | None = None,
        *,
        strict: bool = False,
        projection: Literal["order", "nearest"] = "order",
        attempts: int = 200,
        seconds: float | None = None,
        timeout: float | None = None,
        keep: Path | None = None,
        force: bool = False,
        on_attempt: Callable[[Attempt], None] | None = None,
        cancel: threading.Event | None = None,
        pins: dict[str, int] | None = None,
        edges: dict[str, int] | None = None,
        compare: bool = False,
        on_position: Callable[[int], None] | None = None,
        real_time: bool = False,
        level: Literal["auto", "protocol", "wire"] = "auto",
        interaction: "Interaction | None" = None,
        on_hold: "Callable[[Hold], None] | None" = None,
        on_terminal: "Callable[[Terminal], None] | None" = None,
        stop: threading.Event | None = None,
        scene: str | None = None,
        again: int | None = None,
        case: bool = True,
        root: Path | None = None,
    ) -> Reconstruction:
        """Re-executes the scene from event `begin` to event `end`. Raises Cancelled once `cancel` is set.

        `pins` is such as {"realtime@412.2": 3}, for TZ3. `edges` is such as {"realtime:TZ3": 2_500_000}, in ns.
        `seconds` is the budget of the whole search: by default 120, or twice `timeout` if that is more.
        With an `interaction`, the last attempt is the analyst's and decides. Setting `stop` ends that one early.
        `scene` names one in the case, and `again` repeats a stored attempt. Attempts are stored unless `case` is off.
        `root` is the folder that has the programs of an imported strace log.
        """
        from c2sr.case.runs import Clerk, recipe_of
        from c2sr.reconstruct.casting import scene_in
        from c2sr.reconstruct.interactive.attendance import Analyst
        from c2sr.reconstruct.scene import SceneOrder
        from c2sr.reconstruct.search import Options, reconstruct

        if isinstance(command, str | bytes):
            raise Error("the command is a list of words, such as ['curl', '-s', url]")
        if (scene is not None) + (again is not None) + bool(begin is not None or end is not None or command) > 1:
            raise Error("a named scene and a stored attempt each have their own SBEGIN, SEND and command")
        if again is not None and (pins or edges or interaction):
            raise Error("a stored attempt is repeated as it was, so it takes no pins, edges or interaction")
        if scene is not None:
            named = self.case.named_scene(scene)
            begin, end, command = named.begin, named.end, named.command
        recipe = None if again is None else recipe_of(self.case.folder, again)
        order = recipe.order if recipe else SceneOrder(begin, end, [os.fsencode(word) for word in command or ()])
        order = order._replace(root=None if root is None else os.fspath(root))
        folder = None if keep is None else os.fspath(keep)
        options = Options(strict, projection, attempts, seconds, timeout, folder, force, compare, real_time, level)
        return reconstruct(
            scene_in(self._trace, order, whole=lambda: self._model, indexed=lambda: self._index),
            options.following(recipe) if recipe else options,
            pins=pins,
            edges=edges,
            on_position=on_position,
            on_attempt=on_attempt,
            cancel=cancel,
            interaction=interaction,
            analyst=Analyst(on_hold, on_terminal, stop or threading.Event()),
            clerk=(Clerk(again), self._trace) if case else None,
            recipe=recipe,
        )
