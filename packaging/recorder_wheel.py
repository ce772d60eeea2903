"""Makes the recorder-only wheel out of the full one: the same files, with only the dependencies that a server needs.

It needs nothing but Python. An extra would not do, since extras can only add.
"""

import argparse
import base64
import hashlib
import re
import zipfile
from pathlib import Path

# What recording takes, and checking or searching a trace on the spot.
NEEDED = {
    *("cffi", "click", "msgpack", "zstandard"),
    *("cryptography", "lark", "numpy"),
    *("brotli", "dnspython", "h11", "h2", "hpack", "hyperframe", "wsproto"),
}
MARK = "+recorder"


def _metadata(full: bytes) -> bytes:
    head, gap, description = full.decode().partition("\n\n")
    lines = []
    for line in head.split("\n"):
        required = re.match(r"Requires-Dist: ([\w.-]+)", line)
        if not line.startswith("Provides-Extra:") and (not required or (required[1] in NEEDED and "extra" not in line)):
            lines.append(line + MARK * line.startswith("Version:"))
    return ("\n".join(lines) + gap + description).encode()


def make(wheel: Path, folder: Path) -> Path:
    name, version, tags = wheel.name.split("-", 2)
    old, new = f"{name}-{version}.dist-info/", f"{name}-{version}{MARK}.dist-info/"
    path, rows = folder / f"{name}-{version}{MARK}-{tags}", []
    with zipfile.ZipFile(wheel) as source:
        record = source.getinfo(f"{old}RECORD")
        members = [(member, source.read(member)) for member in source.infolist() if member is not record]
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as target:
        for member, full in members:
            data = _metadata(full) if member.filename == f"{old}METADATA" else full
            member.filename = member.filename.replace(old, new)
            target.writestr(member, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            rows.append(f"{member.filename},sha256={digest},{len(data)}\n")
        record.filename = f"{new}RECORD"
        target.writestr(record, "".join(rows) + f"{record.filename},,\n")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("wheel", type=Path, help="the full wheel; the new one goes into recorder/ beside it")
    wheel = parser.parse_args().wheel
    if not re.fullmatch(r"c2sr-[^-+]+-.+\.whl", wheel.name) or not zipfile.is_zipfile(wheel):
        parser.error(f"{wheel} is not c2sr's full wheel")
    print(make(wheel, wheel.parent / "recorder"))


if __name__ == "__main__":
    main()
