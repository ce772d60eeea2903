"""From a Report to one HTML file that needs nothing else, or to a PDF."""

import contextlib
import hashlib
import logging
import os
import sys
from pathlib import Path

import jinja2
from markupsafe import Markup

from c2sr._native import built
from c2sr.case.case import Case, log_deed
from c2sr.errors import Error
from c2sr.report.gather import Report
from c2sr.report.voice import Statement, rich
from c2sr.saving import new_file
from c2sr.text import byte_count, count

FORMATS = ("html", "pdf")
_CITED = 8


def format_of(path: str) -> str:
    ending = os.path.splitext(path)[1].lower().lstrip(".")
    if ending not in (*FORMATS, "htm"):
        raise Error(f"the name of a report ends in .html or .pdf, and {path} does not")
    return "pdf" if ending == "pdf" else "html"


def _cited(statement: Statement) -> str:
    events = list(dict.fromkeys(statement.events))
    if statement.is_span and len(events) > 1:
        return f"events {events[0]} to {events[-1]}"
    more = f" and {len(events) - _CITED:,} more" * (len(events) > _CITED)
    return f"event{'s' * (len(events) > 1)} {', '.join(map(str, events[:_CITED]))}{more}" if events else ""


def as_html(report: Report) -> str:
    def finalize(value: object) -> object:
        return value if isinstance(value, Markup) else rich(str(value))

    folder = built("resources/report")
    loader, undefined = jinja2.FileSystemLoader(folder), jinja2.StrictUndefined
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=undefined, finalize=finalize, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"cited": _cited, "bytes": byte_count, "count": count}
    style = Markup(Path(folder, "report.css").read_text(encoding="utf-8"))
    return templates.get_template("report.html").render(
        report=report, voice=report.voice, style=style, Statement=Statement
    )


def as_pdf(html: str) -> bytes:
    try:
        with contextlib.redirect_stdout(sys.stderr):  # where it complains of missing libraries
            import weasyprint
    except OSError as error:
        remedy = "apt install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0; a report in HTML needs none"
        raise Error(f"a PDF needs Pango, which is missing ({remedy}): {error}") from None
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    nothing = weasyprint.URLFetcher(allowed_protocols=())
    return bytes(weasyprint.HTML(string=html, url_fetcher=nothing).write_pdf())


def write(data: bytes, path: str, force: bool, trace_fd: int, case: Case, shows_secrets: bool) -> str | None:
    """Returns why the case's log does not have it, if so."""
    with new_file(path, force, trace_fd) as file:
        file.write(data)
    how = f"with the SHA-256 {hashlib.sha256(data).hexdigest()}" + ", showing secrets" * shows_secrets
    return log_deed(case, f"exported the report {os.path.basename(path)}, {how}")
