"""The sweep on a real Dask scheduler and workers, all on loopback."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import c2sr as api
from c2sr.sweep import cluster
from fleets import hanging, has_ended, traps
from incidents import ENV, Recording, c2sr

_SCHEDULER = """
import asyncio, sys
sys.modules["c2sr"] = None  # a scheduler needs none
from distributed import Scheduler
async def main():
    async with Scheduler(host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0") as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()
asyncio.run(main())
"""
_WORKER = """
import asyncio, sys
sys.modules.update(dict.fromkeys(sys.argv[2:]))
from distributed import Worker
async def main():
    options = dict(host="127.0.0.1", dashboard=False, dashboard_address="127.0.0.1:0", nthreads=1, local_directory=".")
    async with Worker(sys.argv[1], **options) as worker:
        print(worker.address, flush=True)
        await worker.finished()
asyncio.run(main())
"""


class Dask(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self.env = folder, ENV | traps(folder)
        self.scheduler = self._start(_SCHEDULER)
        self.address = self.scheduler.stdout.readline().strip()

    def _start(self, script, *words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        process = subprocess.Popen([sys.executable, "-c", script, *words], cwd=self._folder, env=self.env, **pipes)
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def add_workers(self, number, without=()):
        workers = [self._start(_WORKER, self.address, *without) for _ in range(number)]
        assert all(worker.stdout.readline().startswith("tcp://127.0.0.1:") for worker in workers)
        return workers


@pytest.fixture
def dask(tmp_path):
    with Dask(tmp_path / "cluster") as started:
        yield started


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    recording = Recording(tmp_path_factory.mktemp("calm"), "echo calm")

    def make(*names):
        folder = tmp_path_factory.mktemp("fleet")
        for name in names:
            shutil.copy(recording.path, folder / f"{name}.c2sr")
        return folder

    return make


def _survives_a_killed_worker(dask, workers, folder):
    (folder / "garbage.c2sr").write_text("garbage")
    done = c2sr("sweep", folder, "--filter", "call == write", "--scheduler", dask.address, "--json")
    found = [json.loads(line) for line in done.stdout.splitlines()]
    assert sorted(each["path"] for each in found) == sorted(map(str, folder.iterdir())), done.stderr
    assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}
    failed = {each["path"].rpartition("/")[2] for each in found if each["error"]}
    assert done.returncode == 0 and failed == {"garbage.c2sr"}
    (write,) = api.Trace(folder / "a.c2sr").events("call == write")
    assert all(each["events"] == [vars(write)] for each in found if not each["error"])


def test_a_cluster_from_its_start_to_its_loss(dask, copies, monkeypatch):
    """One test, since each of Dask's processes takes a second to start."""
    folder, cancel = copies("hangs"), threading.Event()
    with monkeypatch.context() as patch, pytest.raises(api.Error, match="has no worker"):
        patch.setattr(cluster, "WORKER_SECONDS", 0)
        api.sweep_folder(folder, "pid", scheduler=dask.address)

    with hanging() as (server, env), ThreadPoolExecutor(1) as pool:
        dask.env |= env
        _survives_a_killed_worker(dask, dask.add_workers(2), copies(*"abcde", "f-fatal", *"ghijk", "m\udcff"))

        monkeypatch.chdir(folder.parent)
        with pytest.raises(api.Error, match=r"the worker tcp://\S+ does not see the folder .* same path"):
            api.sweep_folder(f"/proc/self/cwd/{folder.name}", "pid", scheduler=dask.address)

        sweep = pool.submit(api.sweep_folder, folder, "pid", scheduler=dask.address, cancel=cancel)
        line = server.accept()[0]
        cancel.set()
        assert isinstance(sweep.exception(), api.Cancelled) and has_ended(line, wait=True)

        sweep = pool.submit(api.sweep_folder, folder, "pid", scheduler=dask.address)
        with server.accept()[0]:
            dask.add_workers(1, without=["c2sr"])
            with pytest.raises(api.Error, match=r"cannot run c2sr .* installed there.*1 worker of 2"):
                api.sweep_folder(folder, "pid", scheduler=dask.address)
            dask.scheduler.kill()
            with pytest.raises(api.Error, match="was lost"):
                sweep.result()


@pytest.mark.parametrize("is_listening", [False, True])
def test_a_scheduler_that_does_not_answer(copies, monkeypatch, is_listening):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        silent.listen() if is_listening else None
        with pytest.raises(api.Error, match=r"cannot reach a Dask scheduler at tcp://127\.0\.0\.1"):
            api.sweep_folder(copies("a"), "pid", scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")


def test_a_bad_address_and_no_dask(copies, monkeypatch):
    with pytest.raises(api.Error, match="tcp://HOST:8786"):
        api.sweep_folder(folder := copies("a"), "pid", scheduler="")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(api.Error, match=r"pip install 'c2sr\[dask\]'"):
        api.sweep_folder(folder, "pid", scheduler="tcp://127.0.0.1:1")
