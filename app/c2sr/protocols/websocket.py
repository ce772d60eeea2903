"""One direction of a WebSocket (RFC 6455), with permessage-deflate (RFC 7692)."""

import zlib

from wsproto.extensions import Extension
from wsproto.frame_protocol import Frame, FrameDecoder, Opcode, ParseFailed, RsvBits

from c2sr.protocols.messages import Malformed, SocketMessage, Transcript, Trip

MAX_MESSAGE_BYTES = 64 << 20
_DEFLATE_TAIL = b"\0\0\xff\xff"


class _DeflateBit(Extension):
    """Only notes the bit. wsproto's own extension would inflate without a bound."""

    name = "permessage-deflate"
    is_set = False

    def offer(self) -> bool:
        return False

    def frame_inbound_header(self, proto: object, opcode: Opcode, rsv: RsvBits, payload_length: int) -> RsvBits:
        begins = opcode in (Opcode.TEXT, Opcode.BINARY)
        self.is_set = rsv.rsv1 if begins else self.is_set
        return RsvBits(begins, False, False)


class Frames:
    def __init__(self, transcript: Transcript, trip: Trip, from_client: bool) -> None:
        self._transcript, self._trip, self._from_client = transcript, trip, from_client
        self._deflate = _DeflateBit()
        offered = self._deflate.name in trip.request.header("sec-websocket-extensions")
        self._decoder = FrameDecoder(client=not from_client, extensions=[self._deflate] if offered else [])
        # The largest window, kept from message to message, reads whatever the two sides agreed on.
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._open: SocketMessage | None = None
        self._loose: list[tuple[int, int]] = []  # the stretches of a frame that has given nothing yet

    def feed(self, data: bytes, position: int) -> None:
        self._decoder.receive_bytes(data)
        end = position + len(data)
        while True:
            start = self._loose[0][0] if self._loose else position
            try:
                frame = self._decoder.process_buffer()
            except ParseFailed as error:
                raise Malformed(start, f"a WebSocket frame is malformed ({error})") from None
            if frame is None:
                self._loose += [(position, end)] if position < end else []
                return
            message, reached = self._add(frame, start), end - len(self._decoder.buffer)
            for stretch in (*self._loose, (position, reached)):
                message.cover(*stretch)
            self._loose, position = [], reached
            self._transcript.touched[self._trip] = None

    def _add(self, frame: Frame, start: int) -> SocketMessage:
        payload, continues = frame.payload, frame.opcode == Opcode.CONTINUATION
        assert not isinstance(payload, str | tuple)
        if not frame.opcode.iscontrol() and continues != (self._open is not None):
            raise Malformed(start, "the fragments of a WebSocket message are out of order")
        message = self._open if continues and self._open else SocketMessage(self._from_client, opcode=int(frame.opcode))
        whole = frame.frame_finished and frame.message_finished
        if not message.is_control and self._deflate.is_set:
            payload = self._inflate(message, payload, whole, start)
        if len(message.body) + len(payload) > MAX_MESSAGE_BYTES:
            where = message.spans[0].start if message.spans else start
            raise Malformed(where, f"a WebSocket message is larger than {MAX_MESSAGE_BYTES >> 20} MiB, the limit")
        self._transcript.spend(start, len(payload), not continues)
        if not continues:
            self._trip.messages.append(message)
        message.body += payload
        message.complete = whole
        if not message.is_control:
            self._open = None if whole else message
        return message

    def _inflate(self, message: SocketMessage, data: bytes, whole: bool, start: int) -> bytes:
        try:
            data = self._inflater.decompress(data + _DEFLATE_TAIL * whole, MAX_MESSAGE_BYTES + 1 - len(message.body))
        except zlib.error:
            where = message.spans[0].start if message.spans else start
            raise Malformed(where, "a compressed WebSocket message is damaged") from None
        if whole and self._inflater.eof:
            self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        return data
