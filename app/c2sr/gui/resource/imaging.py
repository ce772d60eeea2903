"""Decodes an image in a process of its own: the bytes are hostile, and a decoder's crash must lose nothing."""

import contextlib
import re
import resource
import struct
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from PySide6.QtCore import QBuffer, QByteArray, QCoreApplication, Qt
from PySide6.QtGui import QImage, QImageReader

from c2sr.errors import Error
from c2sr.trace.frames import Progress

MAX_BYTES = 32 << 20
MAX_PIXELS = 40_000_000
MAGIC_BYTES = 32
_LONGEST_SIDE = 1600  # that is shown
_SECONDS, _MEMORY = 15, 1 << 30
_POLL_SECONDS = 0.03
_SIZES = struct.Struct("<4I")
# Qt is told the format and never guesses it, which keeps its SVG and PDF readers out.
_FORMATS = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "bmp": rb"BM.{12}[\x0c\x28\x34\x38\x6c\x7c]\0\0\0",
    "webp": rb"RIFF.{4}WEBP",
    "ico": rb"\0\0\x01\0[\x01-\x20]\0.{3}\0[\0\x01]\0",
}
NAMES = "PNG, JPEG, GIF, BMP, WebP or ICO"


class Picture(NamedTuple):
    image: QImage  # it may have been scaled down
    format: str
    width: int
    height: int


def format_of(head: bytes) -> str | None:
    return next((name for name, magic in _FORMATS.items() if re.match(magic, head, re.DOTALL)), None)


def decode_image(data: bytes, format: str, progress: Progress) -> Picture:
    words, deadline = [sys.executable, "-I", "-m", __name__, format], time.monotonic() + _SECONDS
    with tempfile.TemporaryFile() as source:
        source.write(data)
        source.seek(0)
        with subprocess.Popen(words, stdin=source, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            try:
                while child.returncode is None and time.monotonic() < deadline:
                    progress(0)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        answer = child.communicate(timeout=_POLL_SECONDS)[0]
                status = child.returncode
            finally:
                child.kill()
    if status is None:
        raise Error(f"this {format.upper()} image was not decoded within {_SECONDS} s")
    if status or len(answer) < _SIZES.size:
        raise Error(f"the decoder crashed on this {format.upper()} image")
    width, height, across, down = _SIZES.unpack_from(answer)
    if width * height > MAX_PIXELS:
        raise Error(f"this image has {width:,} × {height:,} pixels, and the limit is {MAX_PIXELS:,} in all")
    pixels = answer[_SIZES.size :]
    if not (0 < across <= _LONGEST_SIDE and 0 < down <= _LONGEST_SIDE and len(pixels) == 4 * across * down):
        raise Error(f"this starts like a {format.upper()} image, but is damaged")
    return Picture(QImage(pixels, across, down, QImage.Format.Format_ARGB32).copy(), format.upper(), width, height)


def _serve(format: str) -> None:
    for limit, value in ((resource.RLIMIT_DATA, _MEMORY), (resource.RLIMIT_CPU, _SECONDS), (resource.RLIMIT_CORE, 0)):
        with contextlib.suppress(ValueError):  # it is lower already
            resource.setrlimit(limit, (value, value))
    _application = QCoreApplication([])
    source = QBuffer()
    source.setData(QByteArray(sys.stdin.buffer.read()))
    reader = QImageReader(source, QByteArray(format.encode()))
    reader.setAutoDetectImageFormat(False)
    width, height = max(reader.size().width(), 0), max(reader.size().height(), 0)
    image = reader.read() if 0 < width * height <= MAX_PIXELS else QImage()
    if (longest := max(image.width(), image.height())) > _LONGEST_SIDE:
        across, down = (max(side * _LONGEST_SIDE // longest, 1) for side in (image.width(), image.height()))
        image = image.scaled(across, down, mode=Qt.TransformationMode.SmoothTransformation)
    image = image.convertToFormat(QImage.Format.Format_ARGB32)
    sys.stdout.buffer.write(_SIZES.pack(width, height, image.width(), image.height()))
    sys.stdout.buffer.write(b"" if image.isNull() else bytes(image.constBits()))


if __name__ == "__main__":
    _serve(sys.argv[1])
