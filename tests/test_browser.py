"""One tab of a real Firefox, which is recorded and re-run in private networks."""

import hashlib
import json
import shutil

import pytest

import c2sr as api
from c2sr.demo import record_browser_demo
from c2sr.demo.browser import pages
from c2sr.demo.browser.sites import ADDRESSES
from incidents import c2sr, kinds

pytestmark = pytest.mark.skipif(not shutil.which("firefox-esr"), reason="Ubuntu has no firefox-esr")
TABS = 3


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return record_browser_demo(tmp_path_factory.mktemp("browser"), TABS)


def test_only_the_poisoned_tab_runs_again_and_gets_the_same_download(demo, tmp_path):
    (scene,) = demo.scenes
    result = api.Trace(demo.path).reconstruct(scene.begin, scene.end, scene.command, keep=tmp_path / "kept")
    assert (result.verdict, len(result.attempts)) == ("deviated", 1), result.deciding.cause
    assert result.deviations[0].kind == "free-running" and "level" in kinds(result.deciding.notes)
    (download,) = (tmp_path / "kept").glob(f"files/**/{pages.DOWNLOAD}")
    assert hashlib.sha256(download.read_bytes()).hexdigest() == demo.sha256
    called = {event.resource for event in api.Trace(tmp_path / "kept/attempt.c2sr").events("call == connect")}
    visited = [site for site in pages.chosen_sites(TABS) if f"tcp:{ADDRESSES[site]}:443" in called]
    assert visited == [pages.POISONED]


def test_the_download_belongs_to_the_page_whose_advert_led_to_it(demo):
    trace = api.Trace(demo.path)
    (download,) = (each for each in trace.transfers(on_caveat=print) if each.decoded_sha256 == demo.sha256)
    page = trace.page(download.event)
    assert page.url == f"https://{pages.POISONED}/" and page.command == list(demo.scenes[0].command)
    assert json.loads(c2sr("page", demo.path, "--begin", download.event, "--json").stdout)["url"] == page.url
    assert trace.page(1) is None
