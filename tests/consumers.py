"""The programs and validators that read an export."""

import csv
import hashlib
import json
import subprocess
from datetime import datetime
from pathlib import Path
from unittest import mock

HAR_SCHEMAS = Path("/usr/share/nodejs/har-schema/lib")


def packets(path, *fields, tls_port=None):
    """As tshark dissects them, with checksums verified and no name looked up."""
    words = ["tshark", "-n", "-r", path, "-T", "fields", "-E", "aggregator=\x1f"]
    words += [word for name in ("ip", "tcp", "udp") for word in ("-o", f"{name}.check_checksum:TRUE")]
    words += ["-d", f"tcp.port=={tls_port},tls"] * bool(tls_port) + [word for name in fields for word in ("-e", name)]
    lines = subprocess.run(words, capture_output=True, check=True, text=True).stdout.removesuffix("\n").split("\n")
    return [dict(zip(fields, line.split("\t"), strict=True)) for line in lines if line]


def stix_objects(path):
    import stix2validator

    with mock.patch("requests.get", side_effect=AssertionError("the validator has its schemas with it")):
        found = stix2validator.validate_file(str(path), stix2validator.ValidationOptions(version="2.1"))
    assert found.is_valid, (found.fatal and found.fatal.error, [str(e) for r in found.object_results for e in r.errors])
    objects = json.loads(path.read_text())["objects"]
    referred = {id for each in objects for key, ids in each.items() if key.endswith("_refs") for id in ids}
    referred |= {id for each in objects for key, id in each.items() if key.endswith("_ref")}
    assert referred <= {each["id"] for each in objects}
    return objects


def har_log(path):
    import jsonschema
    import referencing
    from referencing.jsonschema import DRAFT6

    schemas = {file.name: DRAFT6.create_resource(json.loads(file.read_text())) for file in HAR_SCHEMAS.glob("*.json")}
    registry, archive = referencing.Registry().with_resources(schemas.items()), json.loads(path.read_text())
    checker = jsonschema.FormatChecker(["uri", "date-time", "ipv4", "ipv6"])
    jsonschema.Draft6Validator(schemas["har.json"].contents, registry=registry, format_checker=checker).validate(
        archive
    )
    return archive["log"]


def timeline(path):
    """Each line has the three fields that Timesketch's guide to importing JSONL calls mandatory."""
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    for line in lines:
        assert line["message"] and line["timestamp_desc"]
        assert round(datetime.fromisoformat(line["datetime"]).timestamp() * 1e6) == line["timestamp"]
        assert line["datetime"].endswith("+00:00")
    return lines


def sheet(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def manifest(folder):
    """After sha256sum has checked the list, which names all else that is there."""
    checked = subprocess.run(["sha256sum", "-c", "--strict", "SHA256SUMS"], cwd=folder, capture_output=True, check=True)
    files = [path for path in folder.rglob("*") if not path.is_dir()]
    assert checked.stdout.count(b": OK\n") == len(files) - 1
    assert all(path.lstat().st_mode == 0o100600 for path in files)
    return json.loads((folder / "manifest.json").read_text())


def sha256(data):
    return hashlib.sha256(data).hexdigest()
