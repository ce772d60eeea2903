"""Has a Dask cluster examine the traces. Dask runs a lost worker's tasks again, and each task gives one result."""

import asyncio
import contextlib
import pickle
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any

from c2sr.errors import Cancelled, Error
from c2sr.sweep.values import Question, Swept, Target
from c2sr.text import count
from c2sr.version import __version__

CONNECT_SECONDS, WORKER_SECONDS = 10.0, 20.0  # how long it waits for the scheduler, and while there is no worker
_ANSWER_SECONDS, _PARTING_SECONDS = 60, 5
_WAIT_SECONDS, _CHECK_SECONDS = 0.05, 0.5
_TASKS_PER_THREAD = 2
_PROBED_TRACES = 5


def _relay() -> Callable[[bytes], bytes]:
    """Dask sends a nested function by value, so the scheduler needs no c2sr, and a worker can say that it has none."""

    def relay(request: bytes) -> bytes:
        import importlib
        import pickle

        remote = importlib.import_module("c2sr.sweep.remote")
        name, arguments = pickle.loads(request)
        return pickle.dumps(getattr(remote, name)(*arguments))

    return relay


def _request(name: str, *arguments: object) -> bytes:
    return pickle.dumps((name, arguments))


def _reason(error: BaseException) -> str:
    while error.__cause__ and not isinstance(error, TimeoutError):
        error = error.__cause__
    return str(error).rpartition(">: ")[2] or "it does not answer"


class Cluster:
    def __init__(
        self, address: str, question: Question, report: Callable[[Swept], None], stop: threading.Event
    ) -> None:
        try:
            import distributed
        except ImportError:
            raise Error("a sweep on a cluster needs Dask; install it with: pip install 'c2sr[dask]'") from None
        if not address.rpartition(":")[2].isdecimal() or ":" not in address:
            raise Error(f"a scheduler's address is written like tcp://HOST:8786, and not {address!r}")
        self._dask: Any = distributed
        self._address, self._question, self._report, self._stop = address, question, report, stop
        self._name, self._relay = uuid.uuid4().hex, _relay()
        self._client: Any = None
        self._running: dict[asyncio.Task[Swept], object] = {}  # each with its future
        self._has_begun = False

    def sweep(self, folder: str, targets: list[Target]) -> None:
        """Raises Error if the cluster cannot be used or is lost, and Cancelled once `stop` is set."""
        asyncio.run(self._watch(folder, targets))

    async def _watch(self, folder: str, targets: list[Target]) -> None:
        """Dask's blocking calls cannot be interrupted, and its coroutines can."""
        work = asyncio.create_task(self._sweep(folder, targets))
        try:
            while not (await asyncio.wait([work], timeout=_WAIT_SECONDS))[0]:
                if self._stop.is_set():
                    raise Cancelled
            await work
        finally:
            for task in (work, *self._running):
                task.cancel()
            await self._part()

    async def _part(self) -> None:
        if self._has_begun and self._client.status == "running":
            with contextlib.suppress(Exception):  # a worker's idle processes also end by themselves
                await asyncio.wait_for(self._on_all("finish", self._name), _PARTING_SECONDS)
        if self._client is not None:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(self._client.close(), _PARTING_SECONDS)

    async def _sweep(self, folder: str, targets: list[Target]) -> None:
        await self._connect()
        threads, checked = await self._threads(), time.monotonic()
        await self._probe(folder, [target.path for target in targets[:_PROBED_TRACES]])
        ahead, self._has_begun = deque(enumerate(targets)), True
        while ahead or self._running:
            if time.monotonic() > checked + _CHECK_SECONDS or self._client.status != "running":
                threads, checked = await self._threads(), time.monotonic()
            # Dask blames a worker's death on every task that it held, so few are handed out ahead.
            while ahead and len(self._running) < _TASKS_PER_THREAD * threads:
                number, target = ahead.popleft()
                request = _request("examine", self._name, __version__, folder, target, self._question)
                future = self._client.submit(self._relay, request, key=f"sweep-{self._name}-{number}")
                self._running[asyncio.create_task(self._result(future, target))] = future
            done, _ = await asyncio.wait(self._running, timeout=_CHECK_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                del self._running[task]
                self._require_scheduler()
                self._report(task.result())

    async def _connect(self) -> None:
        try:
            self._client = self._dask.Client(
                self._address, timeout=CONNECT_SECONDS, asynchronous=True, set_as_default=False, name="c2sr"
            )
            # Dask's own limit does not cover a server that accepts and then says nothing.
            await asyncio.wait_for(self._client, CONNECT_SECONDS * 1.5)
        except Exception as error:  # Dask has no error of its own for a bad address or a foreign server
            raise Error(f"cannot reach a Dask scheduler at {self._address}: {_reason(error)}") from None

    def _lost(self) -> Error:
        return Error(f"the connection to the scheduler at {self._address} was lost")

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise self._lost()

    async def _threads(self) -> int:
        """Of all workers. One may be about to join, or to be started again."""
        deadline = time.monotonic() + WORKER_SECONDS
        while True:
            self._require_scheduler()
            try:
                if threads := sum((await asyncio.wait_for(self._client.nthreads(), _ANSWER_SECONDS)).values()):
                    return int(threads)
            except OSError:
                raise self._lost() from None
            if time.monotonic() > deadline:
                raise Error(f"the cluster at {self._address} has no worker{' left' * self._has_begun}")
            await asyncio.sleep(_WAIT_SECONDS * 2)

    async def _on_all(self, name: str, *arguments: object) -> dict[str, bytes | BaseException]:
        return dict(await self._client.run(self._relay, _request(name, *arguments), on_error="return"))

    async def _probe(self, folder: str, paths: list[str]) -> None:
        try:
            answers = await asyncio.wait_for(self._on_all("obstacle", __version__, folder, paths), _ANSWER_SECONDS)
        except TimeoutError:
            raise Error(f"a worker of the cluster at {self._address} does not answer") from None
        except OSError:
            raise self._lost() from None
        obstacles = {}
        for worker, answer in sorted(answers.items()):
            if isinstance(answer, bytes):
                obstacles[worker] = pickle.loads(answer)
            elif not isinstance(answer, OSError):  # that one has just gone
                obstacles[worker] = f"cannot run c2sr {__version__}, which must be installed there: {answer}"
        if unfit := [(worker, why) for worker, why in obstacles.items() if why]:
            others = f" ({count(len(unfit), 'worker')} of {len(answers):,} cannot take part)" * (len(answers) > 1)
            raise Error(f"the worker {unfit[0][0]} {unfit[0][1]}{others}")

    async def _result(self, future: Any, target: Target) -> Swept:
        try:
            result: Swept = pickle.loads(await future)
        except self._dask.KilledWorker:
            return Swept(target.path, error="one worker after another was lost while it had this trace")
        except Exception as error:
            return Swept(target.path, error=f"the cluster could not search it: {error}")
        return result
