"""Takes HTTP's framing, compression and base64 off a content, and says what it did to which bytes."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

from c2sr.errors import Error, NotKnown
from c2sr.model.base64_runs import base64_runs
from c2sr.model.bodies import Body, bodies
from c2sr.model.content import Content
from c2sr.protocols.compression import decompress
from c2sr.text import byte_count, printable
from c2sr.trace.frames import Progress

MAX_INPUT_BYTES = 32 << 20
MAX_OUTPUT_BYTES = 64 << 20  # of all steps together
MAX_STEPS = 8  # one after another
MAX_PAYLOADS = 1000
MAX_LOOKS = 400_000  # each takes some microseconds
_GZIP = b"\x1f\x8b\x08"
_FEED = 16 << 10
_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
NOTHING = "there is no HTTP body, gzip or base64 to decode"


@dataclass(frozen=True)
class Step:
    name: str  # "HTTP body", "chunked HTTP body", "gzip", "br", "base64", "TLS" and the like
    start: int  # in the content for the first step, and then in what the step before gave
    end: int
    size: int  # of what it gave

    def __str__(self) -> str:
        return f"{self.name} at bytes {self.start:,}–{self.end - 1:,}"


@dataclass(frozen=True)
class Payload:
    data: bytes
    steps: tuple[Step, ...]
    flaw: str | None = None  # why it is not all there is, or not decoded to the end

    def describe(self) -> str:
        return f"{', then '.join(map(str, self.steps))}, giving {byte_count(len(self.data))}"

    def after(self, name: str, start: int, end: int, data: bytes, flaw: str = "") -> "Payload":
        return Payload(data, (*self.steps, Step(name, start, end, len(data))), self.flaw or flaw or None)


class _Decoder:
    def __init__(self, progress: Progress) -> None:
        self.found: list[Payload] = []
        self._room, self._looks, self._progress = MAX_OUTPUT_BYTES, 0, progress

    def _tick(self) -> None:
        self._progress(0)
        self._looks += 1
        if self._looks > MAX_LOOKS:
            raise Error(f"this is too much to decode: it has over {MAX_LOOKS:,} messages, chunks and long words")

    def peel(self, payload: Payload, encoding: str = "") -> None:
        """A wrapping gives way to what it holds. Text stays, and is followed by what is encoded within it."""
        if len(self.found) > MAX_PAYLOADS or not payload.data:
            return
        if len(payload.steps) >= MAX_STEPS or self._room <= 0:
            limit = f"{MAX_STEPS} steps" if self._room > 0 else f"{MAX_OUTPUT_BYTES >> 20} MiB"
            self._keep(payload, f"decoding stops after {limit}")
        elif payload.data.startswith(_GZIP) or encoding == "deflate":
            self._inflate(payload, "gzip" if payload.data.startswith(_GZIP) else "deflate")
        elif encoding not in ("", "identity"):
            self._decompress(payload, encoding)
        else:
            self._search(payload, 0 if payload.steps else self._messages(payload))

    def _keep(self, payload: Payload, flaw: str = "") -> None:
        if payload.steps:
            self.found.append(Payload(payload.data, payload.steps, payload.flaw or flaw or None))

    def _messages(self, payload: Payload) -> int:
        """Returns where the last of them ends."""
        end = 0
        for body in bodies(payload.data, self._tick):
            self._runs(payload, end, body.start)
            self._body(payload, body)
            end = body.end
        return end

    def _body(self, payload: Payload, body: Body) -> None:
        name = "chunked HTTP body" if body.chunked else "HTTP body"
        self.peel(payload.after(name, body.start, body.end, body.data, body.flaw), body.encoding)

    def _search(self, payload: Payload, start: int) -> None:
        self._runs(payload, start, len(payload.data), lambda: self._keep(payload))

    def _runs(self, payload: Payload, start: int, end: int, not_alone: Callable[[], None] = lambda: None) -> None:
        data = payload.data[start:end]
        runs = base64_runs(data, self._tick, max(MAX_PAYLOADS + 1 - len(self.found), 0))
        if len(runs) != 1 or data[: runs[0].start].strip() or data[runs[0].end :].strip():
            not_alone()
        for run in runs:
            self._room -= len(run.data)
            self.peel(payload.after("base64", start + run.start, start + run.end, run.data))

    def _decompress(self, payload: Payload, encoding: str) -> None:
        data, flaw = decompress(payload.data, [each.strip() for each in encoding.split(",")], self._room)
        if not data or data is payload.data:
            self._keep(payload, flaw or "")
            return
        self._room -= len(data)
        self.peel(payload.after(printable(encoding, 40), 0, len(payload.data), data, flaw or ""))

    def _inflate(self, payload: Payload, name: str) -> None:
        data, at, flaw = payload.data, 0, ""
        output, inflater = bytearray(), zlib.decompressobj(_WINDOW_BITS[name])
        while at < len(data) and not flaw:
            self._tick()
            if inflater.eof and not data.startswith(_GZIP, at):
                break
            inflater = zlib.decompressobj(_WINDOW_BITS[name]) if inflater.eof else inflater
            fed = data[at : at + _FEED]
            try:
                output += inflater.decompress(fed, self._room - len(output) + 1)
            except zlib.error:
                flaw = f"the {name} data is damaged"
            at += len(fed) - len(inflater.unused_data)
            if len(output) > self._room:
                del output[self._room :]
                flaw = f"decoding stops after {MAX_OUTPUT_BYTES >> 20} MiB"
        self._room -= len(output)
        flaw = flaw or f"the {name} data is cut short" * (not inflater.eof)
        inflated = payload.after(name, 0, at, bytes(output), flaw)
        if output:
            self.peel(inflated)
        else:
            self._keep(inflated)


def unwrapped(body: Payload, encoding: str) -> list[Payload]:
    """What lies under a body that was found elsewhere."""
    decoder = _Decoder(lambda _: None)
    decoder.peel(body, encoding)
    return decoder.found[:MAX_PAYLOADS]


def _shifted(payload: Payload, offset: int, cut_at: int | None) -> Payload:
    first, *rest = payload.steps
    flaw = "unknown bytes follow, so there may be more" if first.end == cut_at else None
    moved = Step(first.name, first.start + offset, first.end + offset, first.size)
    return Payload(payload.data, (moved, *rest), payload.flaw or flaw)


def payloads(content: Content, progress: Progress = lambda _: None) -> list[Payload]:
    """Each stretch of known bytes is decoded by itself. Raises NotKnown if nothing is encoded."""
    known, decoder = content.known(), _Decoder(progress)
    if (size := sum(end - start for start, end in known)) > MAX_INPUT_BYTES:
        raise Error(f"{byte_count(size)} is too much to decode: the limit is {MAX_INPUT_BYTES >> 20} MiB")
    found = decoder.found
    for start, end in known:
        progress(0)
        earlier = len(found)
        decoder.peel(Payload(content.read(start, end), ()))
        found[earlier:] = [
            _shifted(payload, start, end - start if end < content.size else None)
            for payload in found[earlier:]
            # After unknown bytes, nothing tells where base64's groups of four begin.
            if not (start and payload.steps[0].name == "base64" and payload.steps[0].start == 0)
        ]
    if not found:
        raise NotKnown(NOTHING + " in the known bytes" * (not content.complete))
    if len(found) > MAX_PAYLOADS:
        last = found[MAX_PAYLOADS - 1]
        found[MAX_PAYLOADS - 1 :] = [Payload(last.data, last.steps, f"decoding stops after {MAX_PAYLOADS:,} payloads")]
    return found
