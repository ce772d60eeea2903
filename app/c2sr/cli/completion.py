"""Answers the shells' scripts in packaging/completion.

They run `c2sr --complete WORD...`, whose last word is the one being typed. Each line of the answer is `file`, `dir`,
`command` (a program, or a file), or `word` followed by a word and its help, with tabs between. Click's own scripts
cannot offer commands and traces side by side.
"""

import os
import re

import click
from click.shell_completion import CompletionItem, ShellComplete

from c2sr.errors import Error

_FILE = re.compile(r"\b(TRACE|FILE|PATH|LOG|KEY|PUBLIC)S?\b")
_FOLDER = re.compile(r"\b(DIR|FOLDER|ROOT)\b")
_ENDINGS = (".c2sr", ".c2sr-case")


class _Program(click.Path):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem[str]]:
        return [CompletionItem(incomplete, "file" if param.name and ctx.params.get(param.name) else "command")]


def _mark_paths(command: click.Command) -> None:
    """Commands take paths as plain text, so as to explain a bad one themselves. Their help says which are paths."""
    for each in command.commands.values() if isinstance(command, click.Group) else ():
        _mark_paths(each)
    for param in (each for each in command.params if each.type is click.STRING):
        if param.name == "command":
            param.type = _Program()
        elif _FILE.search(param.metavar or ""):
            param.type = click.Path()
        elif _FOLDER.search(param.metavar or ""):
            param.type = click.Path(file_okay=False)


def _first_word(root: click.Group, typed: str) -> list[CompletionItem[str]]:
    """Without the commands' help, for which all of them would have to be imported."""
    names = [name for name in root.list_commands(click.Context(root)) if name.startswith(typed)]
    if not names:
        return [CompletionItem(typed, "file")]
    traces = sorted(name for name in os.listdir() if name.startswith(typed) and name.endswith(_ENDINGS))
    return [CompletionItem(name) for name in (*names, *traces) if name.isprintable()]


def _completions(root: click.Group, words: list[str], typed: str) -> list[CompletionItem[str]]:
    if not words and not typed.startswith("-"):
        return _first_word(root, typed)
    context = click.Context(root)
    if not words or words[0].startswith("-"):
        return click.Command.shell_complete(root, root.make_context("c2sr", ["--"], resilient_parsing=True), typed)
    command = root.get_command(context, words[0])
    if command is None:  # `c2sr TRACE`
        return _completions(root, ["open", *words], typed)
    _mark_paths(command)
    return ShellComplete(command, dict(root.context_settings), words[0], "").get_completions(words[1:], typed)


def print_completions(root: click.Group, words: list[str]) -> int:
    try:
        items = _completions(root, words[:-1], words[-1] if words else "")
    except (Error, click.ClickException, OSError):  # a message would land in the middle of the line
        return 1
    for item in items:
        print(f"word\t{item.value}\t{' '.join((item.help or '').split())}" if item.type == "plain" else item.type)
    return 0
