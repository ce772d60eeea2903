"""Writes the drop-in that records a systemd service, from what `systemctl cat` prints. See systemd.service(5)."""

import re
from collections.abc import Callable, Iterator, Sequence

from c2sr.errors import Error

_HEADING = "# Records this service with c2sr. Remove this file to stop that."
_FOLDERS = (("Logs", "%L"), ("State", "%S"), ("Cache", "%C"))
_OFF = ("", "0", "no", "n", "false", "f", "off", "main")
_SHARED_LIMITS = ("SystemCallFilter", "MemoryMax", "TasksMax", "LimitNPROC", "LimitAS", "LimitFSIZE", "NoExecPaths")
_OBSTACLES = {
    "RootDirectory": "c2sr is not inside that root",
    "RootImage": "c2sr is not inside that root",
    "RemainAfterExit": "it would end with its command",
    "ExitType": "it would end with its command",
}


def _lines(text: str) -> Iterator[str]:
    """Without comments, and with continued lines joined. An earlier drop-in of ours is left out."""
    begun, is_ours = "", False
    for line in map(str.strip, text.split("\n")):
        if line == _HEADING or line.startswith("# /"):  # so `systemctl cat` begins each file
            is_ours = line == _HEADING
        if is_ours or line.startswith(("#", ";")):
            continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            begun += line[:-1] + " "
        else:
            yield begun + line
            begun = ""
    yield begun


def _settings(text: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    section = ""
    for line in _lines(text):
        name, equals, value = map(str.strip, line.partition("="))
        if line.startswith("["):
            section = line
        elif equals and section == "[Service]":
            found[name] = [*found.get(name, ()), value] if value else []
    return found


def _quoted(word: str) -> str:
    """Specifiers are left to systemd."""
    return word if re.fullmatch(r"[\w/.+%@=-]+", word) else '"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"'


def _check(last: dict[str, str], commands: list[str]) -> None:
    if not commands:
        raise Error("the input has no ExecStart in a [Service]; give it the output of `systemctl cat UNIT`")
    for name, why in _OBSTACLES.items():
        if last.get(name, "").lower() not in _OFF:
            raise Error(f"a service with {name}={last[name]} cannot be recorded so: {why}; use `c2sr record --pid`")
    for command in commands:
        if re.match(r"[-:+!]*[@|]", command) or " ; " in command or not command.isprintable():
            raise Error(f"cannot wrap ExecStart={command}; write it as one plain command first")
        if re.search(r"c2sr\"? (service run|record) ", command):
            raise Error("the service is recorded already")


def drop_in(unit: str, c2sr: Sequence[str], options: Sequence[str], warn: Callable[[str], None]) -> str:
    """`c2sr` is the command that starts it, and `options` are for `c2sr service run`."""
    settings = _settings(unit.replace("\t", " "))
    last = {name: values[-1] for name, values in settings.items() if values}
    _check(last, commands := settings.get("ExecStart", []))
    # The service may rely on the mode and the variable of a kind of folder that it has already.
    kind, base = next((each for each in _FOLDERS if f"{each[0]}Directory" not in last), ("", ""))
    if not kind:
        raise Error(
            "the service has a LogsDirectory, a StateDirectory and a CacheDirectory, so none is left for traces"
        )
    lines = [_HEADING, "[Service]", "# The traces' folder, which belongs to the service's user."]
    lines += [f"{kind}Directory=c2sr/%N", f"{kind}DirectoryMode=0700", f"UnsetEnvironment={kind.upper()}_DIRECTORY"]
    words = [word.replace("%", "%%") for word in (*c2sr, "service", "run", *options)]
    if last.get("KillMode", "control-group") == "control-group":
        lines += ["# The recorder passes the signal to every process, so that each gets it once.", "KillMode=mixed"]
        words += ["--stop-all", last.get("KillSignal", "SIGTERM")]
    if last.get("Type") == "forking":
        lines += ["# The recorder stays, and reports when the daemon has forked.", "Type=notify"]
        words.append("--forking")
    if pid_file := last.get("PIDFile"):
        pid_file = pid_file if pid_file.startswith(("/", "%")) else f"%t/{pid_file}"
        lines += ["# The main process is the recorder.", "PIDFile=", f"Environment={_quoted(f'PIDFILE={pid_file}')}"]
        words += ["--pid-file", pid_file] * ("--forking" in words)
    families = " ".join(settings.get("RestrictAddressFamilies", ()))
    if families and families.startswith("~") == ("AF_UNIX" in families):
        lines += [
            "# The recorder needs Unix sockets, so the service may have them too.",
            "RestrictAddressFamilies=AF_UNIX",
        ]
    if limits := [name for name in _SHARED_LIMITS if name in last]:
        warn(f"the recorder runs under the service's {', '.join(limits)} too, so check that the service still starts")
    lines.append("ExecStart=")
    for command in commands:
        rest = command.lstrip("-:+!")
        prefix = command.removesuffix(rest)
        words_before = " ".join(map(_quoted, [*words, "--folder", f"{base}/c2sr/%N"]))
        lines.append(f"ExecStart={prefix}{words_before} \\\n    -- {rest}")
    return "\n".join(lines) + "\n"
