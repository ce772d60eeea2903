"""Records the IRC client sic on ten channels, one of which makes its script overwrite a file, and re-runs one channel.

usage: .venv/bin/python packaging/scenes/chat.py [--messages N] [--keep FOLDER]
"""

import argparse
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import c2sr

TOOLS = Path(sys.executable).parent  # packaging/setup puts sic here
CHANNELS = ["#art", "#books", "#cars", "#chess", "#films", "#food", "#games", "#music", "#sport", "#travel"]
GUILTY, NOTE = "#games", "the meeting is off"
_BOT = """\
# usage: sh bot.sh SIC PORT CHANNEL...
sic=$1 port=$2; shift 2
[ -p keyboard ] || mkfifo keyboard
exec 3<>keyboard
"$sic" -h 127.0.0.1 -p "$port" -n bot <&3 | while read -r line; do
  case $line in
    *'>< 376 '* | *'>< 366 '*) if [ $# -gt 0 ]; then echo ":j $1" >&3; shift; fi ;;
    *'> !note '*) echo "${line#*> !note }" >notes.txt ;;
    *'> !hello') echo ":m ${line%%[ :]*} hello" >&3 ;;
  esac
done
"""


def _say(client: socket.socket, *lines: str) -> None:
    client.sendall("".join(f"{line}\r\n" for line in lines).encode())


def _serve(listener: socket.socket, messages: int) -> None:
    """All channels share the connection, and their talk begins a while after the last join."""
    rng = random.Random(0)
    with listener.accept()[0] as client, client.makefile() as heard:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _say(client, ":irc.test NOTICE * :Hello")
        for line in heard:
            verb, argument, *_ = line.split()
            if verb == "USER":
                _say(client, ":irc.test 001 bot :Welcome", ":irc.test 376 bot :End of the message of the day")
            elif verb == "JOIN":
                _say(client, f":bot!bot@home.test JOIN {argument}", f":irc.test 366 bot {argument} :End of the names")
            if argument == CHANNELS[-1]:
                break
        time.sleep(1)
        for number in range(messages):
            channel, text = rng.choice(CHANNELS), f"remark {number}"
            if number == messages * 2 // 3:
                channel, text = GUILTY, f"!note {NOTE}"
            elif number % 25 == 7:
                text = "!hello"
            _say(client, f":guest{rng.randrange(20)}!guest@away.test PRIVMSG {channel} :{text}")
            if text == "!hello":
                heard.readline()
            if number % 40 == 20:
                _say(client, f"PING :{number}")
                heard.readline()
            time.sleep(rng.random() / 200)


class Scene:
    """Once it is made, the server and the client's files are gone."""

    def __init__(self, folder: Path, messages: int) -> None:
        if (sic := shutil.which("sic", path=f"{TOOLS}:/usr/bin")) is None:
            sys.exit("sic is missing; `packaging/setup test` fetches it")
        self.path, work, self.kept = folder / "chat.c2sr", folder / "work", folder / "kept"
        self._notes = work / "notes.txt"
        work.mkdir()
        (work / "bot.sh").write_text(_BOT)
        self._notes.write_text("the meeting is at noon\n")
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._command = ["sh", "bot.sh", sic, str(listener.getsockname()[1])]
            threading.Thread(target=_serve, args=(listener, messages), daemon=True).start()
            words = [str(TOOLS / "c2sr"), "record", "-o", str(self.path), "--", *self._command, *CHANNELS]
            env, nothing = {"PATH": "/usr/bin:/bin"}, subprocess.DEVNULL
            subprocess.run(
                words, cwd=work, env=env, stdin=nothing, capture_output=True, check=True, timeout=60 + messages
            )
        self.written = self._notes.read_bytes()
        shutil.rmtree(work)
        self.trace = c2sr.Trace(self.path)
        self.begin = next(hit.event for hit in self.trace.search("!note").hits if hit.where == "received")
        self.end = [event.id for event in self.trace.events("call == write") if event.resource == str(self._notes)][-1]

    def rerun(self, channel: str, attempts: int = 200) -> tuple[c2sr.Reconstruction, bytes | None]:
        """With what the attempt left in the file, if it wrote that."""
        result = self.trace.reconstruct(
            self.begin, self.end, [*self._command, channel], attempts=attempts, keep=self.kept, force=True
        )
        kept = self.kept / "files" / self._notes.relative_to("/")
        return result, kept.read_bytes() if kept.exists() else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--messages", type=int, default=1000)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the trace in this new folder")
    options, passed = parser.parse_args(), True
    if options.messages < 1:
        parser.error("it takes at least one message")
    with tempfile.TemporaryDirectory() as temporary:
        (folder := (options.keep or Path(temporary)).resolve()).mkdir(exist_ok=not options.keep)
        scene = Scene(folder, options.messages)
        print("channel   verdict     attempts    re-run   to SEND  the file")
        for channel in (GUILTY, CHANNELS[0]):
            result, written = scene.rerun(channel)
            attempt = result.deciding
            to_end = f"{attempt.time_to_end_ns / 1e9:.2f} s" if attempt.time_to_end_ns else "never"
            outcome = "untouched" if written is None else "as recorded" if written == scene.written else "OTHER"
            print(
                f"{channel:<10}{result.verdict:<12}{len(result.attempts):>8}{attempt.share:>10.2%}{to_end:>10}"
                f"  {outcome}"
            )
            expected = ("consistent", scene.written) if channel == GUILTY else ("failed", None)
            passed &= (result.verdict, written) == expected
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
