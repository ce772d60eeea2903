from typing import Any

import click

from c2sr.cli import say
from c2sr.cli.inspect import open_trace
from c2sr.cli.output import trace_argument
from c2sr.cli.triage import rules_option

_SECTIONS = "summary, evidence, story, lineage, reconstructions, files, indicators, notes, method"


@click.command("report")
@trace_argument
@click.option("-o", "--output", required=True, metavar="FILE", help="Its name ends in .html or .pdf.")
@click.option("--section", "sections", multiple=True, metavar="NAME", help=f"Only these, of: {_SECTIONS}.")
@click.option("--finding", "findings", type=int, multiple=True, metavar="N", help="Only these of the case's findings.")
@click.option("--run", "runs", type=int, multiple=True, metavar="N", help="Only these of its reconstructions.")
@click.option("--figure", "figures", type=int, multiple=True, metavar="N", help="Only these of its figures.")
@click.option("--number", metavar="TEXT", help="The case's number. By default as `c2sr case set` stored it.")
@click.option("--examiner", metavar="NAME")
@click.option("--summary", metavar="TEXT", help="Your own summary, which stands first.")
@click.option("--time-zone", default="UTC", metavar="ZONE", help="Such as Europe/Berlin.")
@click.option("--show-secrets", is_flag=True, help="Mask nothing but the keys of TLS.")
@rules_option
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def report_command(path: str, output: str, **options: Any) -> None:
    """Write an incident report, from the trace, its leads and its case."""
    options |= {name: options[name] or None for name in ("sections", "findings", "runs", "figures")}
    open_trace(path).report(output, on_caveat=say, **options)
    say(f"wrote {output}")
