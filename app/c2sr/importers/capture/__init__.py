"""pcap and pcapng: by themselves as conversations, or to fill in what an strace log has cut off."""

from c2sr.importers.capture.events import Events
from c2sr.importers.capture.filling import Filling, logged_model
from c2sr.importers.capture.loading import loaded
from c2sr.importers.sink import Sink
from c2sr.importers.sources import LogFile
from c2sr.trace.reader import Trace


def read(logs: list[LogFile], sink: Sink) -> None:
    with loaded(logs, sink) as capture:
        Events(capture, sink).write(logs[0].path, logs[0].flaw)


def merge(trace: Trace, logs: list[LogFile], sink: Sink) -> None:
    """`trace` is the imported strace log, all of which goes to `sink`."""
    model = logged_model(trace, sink)
    with loaded(logs, sink) as capture:
        Filling(capture, sink).write(trace, model)
