"""Puts one question to every trace in a folder."""

import os
import threading
from collections.abc import Callable, Sequence

from c2sr.sweep.values import DEFAULT_LIMIT, DEFAULT_SECONDS, Sweep, Swept


def sweep_folder(
    folder: str | os.PathLike[str],
    filter: str | None = None,
    *,
    sha256: Sequence[str] | str = (),
    leads: bool = False,
    rules: Sequence[str | os.PathLike[str]] | str | os.PathLike[str] = (),
    limit: int = DEFAULT_LIMIT,
    timeout: float = DEFAULT_SECONDS,
    jobs: int | None = None,
    scheduler: str | None = None,
    on_trace: Callable[[Swept], object] | None = None,
    cancel: threading.Event | None = None,
) -> Sweep:
    """Runs a filter, looks for hashes or tries the rules for leads, in all traces below `folder`.

    `on_trace` gets each trace's result as it comes, on the caller's thread. Setting `cancel` raises Cancelled.
    """
    from c2sr.sweep.asking import ask
    from c2sr.sweep.sweeper import Sweeper

    sweeper = Sweeper(folder, ask(filter, sha256, leads, rules, limit, timeout), jobs, scheduler, cancel)
    return sweeper.run(on_trace or (lambda _: None))
