"""One row per event, in the order of `Model.events`."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from c2sr.model.model import Model

Column = NDArray[np.int64]
Mask = NDArray[np.bool_]
NONE = -1  # in `resource`, `source` and `conversation`
_LARGEST = (1 << 63) - 1


class Columns:
    def __init__(self, model: Model) -> None:
        self.model = model
        events = model.events

        def column(values: Iterable[int]) -> Column:
            return np.fromiter(values, np.int64, len(events))

        self.id = column(min(event.id, _LARGEST) for event in events)
        self.time = column(event.time for event in events)
        self.pid = column(event.record.pid for event in events)
        self.tid = column(event.record.tid for event in events)
        self.call = column(event.call.number for event in events)
        self.result = column(event.result or 0 for event in events)
        self.has_result = column(event.result is not None for event in events).astype(np.bool_)
        self.process = column(event.process.index for event in events)
        self.resource = column(event.resource.index if event.resource else NONE for event in events)
        self.source = column(event.source.index if event.source else NONE for event in events)
        self.conversation = column(event.conversation.number if event.conversation else NONE for event in events)
        names: dict[str, int] = {}
        self.program = column(names.setdefault(event.image.name, len(names)) for event in events)
        self.program_names = list(names)

    def __len__(self) -> int:
        return len(self.id)
