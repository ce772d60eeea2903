"""Reconstructs a trace that has just been made."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from c2sr.errors import Error
from c2sr.reconstruct.casting import scene_in
from c2sr.reconstruct.results import Verdict
from c2sr.reconstruct.scene import SceneOrder
from c2sr.reconstruct.search import Options, Series, Watcher
from c2sr.trace.reader import Trace

Tell = Callable[[str], None]  # is told what is being done, and may raise Cancelled


class Checked(NamedTuple):
    begin: int | None
    end: int | None
    verdict: Verdict | None
    cause: str | None


class _Asking(threading.Event):
    def __init__(self, tell: Tell, doing: str) -> None:
        super().__init__()
        self._tell, self._doing = tell, doing

    def is_set(self) -> bool:
        self._tell(self._doing)
        return False


def watcher(tell: Tell, doing: str) -> Watcher:
    return Watcher(cancel=_Asking(tell, doing))


def check(trace: Trace, tell: Tell, attempts: int) -> Checked:
    """With its default scene."""
    doing = "Reconstructing the new trace"
    try:
        scene = scene_in(trace, SceneOrder(None, None, None), lambda _: tell(doing))
        result = Series(scene, Options(attempts=attempts)).search(watcher(tell, doing), {}, {})
    except Error as error:
        return Checked(None, None, None, str(error))
    cause = result.deciding.cause
    messages = [cause.message] if cause else []
    if cause and cause.kind == "altered":  # which every scene of a redacted trace is, and must not hide the rest
        messages += [each.message for each in result.deviations if each.kind != "altered"][:1]
    return Checked(result.begin, result.end, result.verdict, "; and ".join(messages) or None)
