import click

from c2sr.cli.output import json_option, print_json, print_line
from c2sr.doctor import check_machine


@click.command("doctor")
@json_option
def doctor_command(as_json: bool) -> int:
    """Try this machine, and say how to mend what fails.

    The exit status is 1 if recording or reconstruction does not work. In a recorder-only install, only recording
    counts.
    """
    checks = check_machine()
    if as_json:
        print_json(checks)
    for check in () if as_json else checks:
        print_line(f"{'ok' if check.ok else 'FAIL' if check.essential else 'no':<6}{check.name:<16}{check.detail}")
        if check.remedy:
            print_line(f"{'':<22}to mend it: {check.remedy}")
    return int(any(check.essential and not check.ok for check in checks))
