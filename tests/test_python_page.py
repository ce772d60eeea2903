"""docs/python.md is true: its examples run, and it leaves out nothing that is public."""

import doctest
import re
from pathlib import Path

import c2sr

PAGE = Path(__file__).parents[1] / "docs/python.md"
TEXT = PAGE.read_text()
EXAMPLE = re.compile(r"^```python\n(?P<code>.*?)^```\n(\n```text\n(?P<printed>.*?)^```\n)?", re.MULTILINE | re.DOTALL)


def test_the_examples_print_what_the_page_says(tmp_path, monkeypatch, capsys):
    """In order, and with the same variables. `...` stands for any text."""
    monkeypatch.chdir(tmp_path)
    examples, names = list(EXAMPLE.finditer(TEXT)), {"__name__": "__main__"}
    assert len(examples) == TEXT.count("```py") > 0
    for example in examples:
        line = TEXT.count("\n", 0, example.start("code"))
        exec(compile("\n" * line + example["code"], PAGE, "exec"), names)
        wanted, printed = example["printed"] or "", capsys.readouterr().out
        assert doctest.OutputChecker().check_output(wanted, printed, doctest.ELLIPSIS), f"{PAGE}:{line}:\n{printed}"


def test_every_public_name_is_described():
    public = {*c2sr.__all__, *(name for name in dir(c2sr.Trace) if not name.startswith("_"))}
    assert public - set(re.findall(r"`(\w+)[`(]", TEXT)) == set()
