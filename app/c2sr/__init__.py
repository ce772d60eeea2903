"""Record a Linux program, then re-execute the part that matters in a sandbox.

The names in `__all__` are the public API, and docs/python.md describes them. All subpackages are internal.
"""

import importlib
from typing import TYPE_CHECKING

from c2sr.version import __version__ as __version__

__all__ = [
    "Attempt",
    "Cancelled",
    "Error",
    "Event",
    "Interaction",
    "NotKnown",
    "Reconstruction",
    "Trace",
    "check_machine",
    "import_logs",
    "record_command",
    "record_demo",
    "record_process",
    "scan_file",
    "sweep_folder",
    "unpack_case",
    "verify_trace",
]

if TYPE_CHECKING:
    from c2sr.api import Trace, scan_file
    from c2sr.case.packs import unpack_case
    from c2sr.demo import record_demo
    from c2sr.doctor import check_machine
    from c2sr.errors import Cancelled, Error, NotKnown
    from c2sr.importers import import_logs
    from c2sr.reconstruct.interactive.interaction import Interaction
    from c2sr.reconstruct.results import Attempt, Reconstruction
    from c2sr.record.spawn import record_command, record_process
    from c2sr.sweep import sweep_folder
    from c2sr.trace.verify import verify_trace
    from c2sr.values import Event

_HOMES = {
    "Attempt": "reconstruct.results",
    "Cancelled": "errors",
    "Error": "errors",
    "Event": "values",
    "Interaction": "reconstruct.interactive.interaction",
    "NotKnown": "errors",
    "Reconstruction": "reconstruct.results",
    "Trace": "api",
    "check_machine": "doctor",
    "import_logs": "importers",
    "record_command": "record.spawn",
    "record_demo": "demo",
    "record_process": "record.spawn",
    "scan_file": "api",
    "sweep_folder": "sweep",
    "unpack_case": "case.packs",
    "verify_trace": "trace.verify",
}


def __getattr__(name: str) -> object:
    """Imports on first use, so that `c2sr record` does not wait for the rest."""
    if name not in _HOMES:
        raise AttributeError(f"module 'c2sr' has no attribute {name!r}")
    return getattr(importlib.import_module(f"c2sr.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
