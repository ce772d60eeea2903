"""The rules find in a log of strace what they find in a recording."""

import c2sr
from incidents import Site
from straces import run_strace


def test_rules_that_look_at_descriptors_and_flags(tmp_path):
    (tmp_path / "a/b/c").mkdir(parents=True)
    with Site({"/s": b"echo harmless > a/b/c/../../out\n"}) as site:
        run_strace(tmp_path, "-f -y -s 999", f"curl -s {site.url}/s | sh", tmp_path / "log")
    c2sr.import_logs(tmp_path / "log", tmp_path / "t")
    rules = {lead.rule for lead in c2sr.Trace(tmp_path / "t").leads(on_caveat=print)}
    assert {"network-piped-to-shell", "written-path-climbs"} <= rules
