"""What to record, and how."""

from dataclasses import dataclass, field

from c2sr.errors import LaunchError

SMALLEST_MAX_SIZE = 100_000


@dataclass(frozen=True)
class Settings:
    output: str
    command: list[str] = field(default_factory=list)
    pid: int | None = None  # in place of a command
    force: bool = False
    isolate: bool = False
    expose: list[str] = field(default_factory=list)  # host paths that an isolated command may read
    max_size: int | None = None
    sign: str | None = None  # a private key's file
    enter_sandboxes: bool = False
    tls_keys: bool = True

    def __post_init__(self) -> None:
        if self.pid is None and not self.command:
            raise LaunchError("say what to record: a COMMAND after --, or --pid PID")
        if self.pid is not None and self.command:
            raise LaunchError("give either a command or --pid, not both")
        if self.pid is not None and self.isolate:
            raise LaunchError("a process that is running already cannot be moved into the sandbox; leave out --isolate")
        if self.expose and not self.isolate:
            raise LaunchError("--expose needs --isolate: without it, the command can read all that you can")
        if any("\0" in word for word in (self.output, *self.command, *self.expose)):
            raise LaunchError("a command or a path cannot hold a NUL byte")
        if self.max_size is not None and self.max_size < SMALLEST_MAX_SIZE:
            raise LaunchError(f"a trace needs at least {SMALLEST_MAX_SIZE:,} bytes, so give a larger --max-size")
