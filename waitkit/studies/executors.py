"""The one way to map a job over many inputs: in this process, on local cores, on any executor, or on Dask."""

from __future__ import annotations

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, Self, TypeVar

from waitkit.errors import WaitkitError
from waitkit.progress import Meter, long_call

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

    # None is every local core and a number is that many; a string is the address of a Dask scheduler.
    Workers = Executor | int | str | None

_SECONDS_BEFORE_POOL = 0.1  # about what starting one costs
_BYTES_WORTH_A_POOL = 1 << 20
_SECONDS_BETWEEN_UPDATES = 0.5
_REMOTE_WINDOW = 512  # the inputs that are read and sent ahead


class Item(Protocol):
    """An input, such as `inputs.Source`."""

    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int: ...

    def packed(self) -> Self: ...


In = TypeVar("In", bound=Item)
Out = TypeVar("Out")


class FailureRow(NamedTuple):
    file: str | None
    line: int | None
    message: str


class Outcomes(NamedTuple, Generic[Out]):
    """Both lists are in the order of the inputs. After Ctrl-C the inputs that were not finished are failures."""

    results: list[Out]
    failures: list[WaitkitError]
    interrupted: bool = False


INTERRUPTED = "not finished: interrupted"


def failure_rows(failures: Sequence[WaitkitError]) -> list[FailureRow]:
    return [FailureRow(error.path, error.line, error.cause) for error in failures]


@long_call
def map_inputs(job: Callable[[In], Out], inputs: Sequence[In], executor: Workers = None) -> Outcomes[Out]:
    """Run `job` on each input. What it returns must pickle; what it raises is that input's failure."""
    if isinstance(executor, int) and executor < 1:
        raise WaitkitError(f"the number of processes must be at least 1, not {executor}")
    work = _Work(job, inputs)
    interrupted = False
    try:
        if executor is not None and not isinstance(executor, int):
            with _connected(executor) as connected:
                work.run_remotely(connected)
        work.run_locally(executor if isinstance(executor, int) else _cores())
    except KeyboardInterrupt:
        interrupted = True
    finally:
        work.meter.close()
    outcomes = [work.done.get(index, WaitkitError(INTERRUPTED, item.name)) for index, item in enumerate(inputs)]
    results = [outcome for outcome in outcomes if not isinstance(outcome, WaitkitError)]
    return Outcomes(results, [outcome for outcome in outcomes if isinstance(outcome, WaitkitError)], interrupted)


class _Work:
    def __init__(self, job: Callable[[Any], Any], inputs: Sequence[Item]) -> None:
        self.job = job
        self.inputs = inputs
        self.done: dict[int, Any] = {}
        self._started = time.monotonic()
        self.meter = Meter("", len(inputs), "file")

    def run_remotely(self, executor: Executor) -> None:
        """What fails there is left to do here, since a worker may lack a compiler or an included file."""
        from concurrent.futures import ThreadPoolExecutor

        import cloudpickle

        def submit(index: int) -> Future[Any]:
            if isinstance(executor, ThreadPoolExecutor):
                return executor.submit(_attempt, self.job, self.inputs[index])
            try:
                item = self.inputs[index].packed()
            except WaitkitError as error:
                return executor.submit(WaitkitError.at, error, self.inputs[index].name)
            return executor.submit(_attempt_pickled, cloudpickle.dumps((self.job, item)))

        self._drain(submit, deque(range(len(self.inputs))), _REMOTE_WINDOW)
        self.done = {index: outcome for index, outcome in self.done.items() if not isinstance(outcome, WaitkitError)}

    def run_locally(self, processes: int) -> None:
        queue = deque(index for index in range(len(self.inputs)) if index not in self.done)
        while queue and (processes == 1 or not hasattr(os, "fork") or self._is_quick(queue)):
            index = queue.popleft()
            self.done[index] = _attempt(self.job, self.inputs[index])
            self.meter.reach(len(self.done))
        # The largest go first, so that no core is left with one of them at the end.
        queue = deque(sorted(queue, key=lambda index: -self.inputs[index].size))
        while queue:
            # Any input that was under way may have killed the worker, so each gets a second try alone.
            for index in self._run_in_pool(queue, min(processes, len(queue))):
                if self._run_in_pool(deque([index]), 1):
                    self.done[index] = WaitkitError("the process that worked on it died twice", self.inputs[index].name)

    def _is_quick(self, queue: deque[int]) -> bool:
        is_early = time.monotonic() - self._started < _SECONDS_BEFORE_POOL
        return len(self.inputs) == 1 or (is_early and self.inputs[queue[0]].size < _BYTES_WORTH_A_POOL)

    def _run_in_pool(self, queue: deque[int], processes: int) -> list[int]:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        # A forked worker inherits the job, the inputs and the loaded tables, and never imports the caller's script.
        pool = ProcessPoolExecutor(processes, get_context("fork"), _adopt, (self,))
        try:
            lost = self._drain(lambda index: pool.submit(_attempt_adopted, index), queue, 4 * processes)
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            raise
        pool.shutdown()
        return lost

    def _drain(self, submit: Callable[[int], Future[Any]], queue: deque[int], window: int) -> list[int]:
        """Work through `queue` until it is empty or the executor breaks. Returns the inputs that got no answer."""
        from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait

        running: dict[Future[Any], int] = {}
        lost: list[int] = []
        is_broken = False
        try:
            while running or (queue and not is_broken):
                while queue and not is_broken and len(running) < window:
                    try:
                        running[submit(queue[0])] = queue[0]
                    except BrokenExecutor:
                        is_broken = True
                    else:
                        queue.popleft()
                for future in wait(running, _SECONDS_BETWEEN_UPDATES, FIRST_COMPLETED).done:
                    index = running.pop(future)
                    if future.cancelled() or future.exception():
                        lost.append(index)
                    else:
                        self.done[index] = future.result()
                self.meter.reach(len(self.done))
        finally:
            for future in running:
                future.cancel()
        return lost


def _attempt(job: Callable[[Any], Any], item: Item) -> Any:
    try:
        return job(item)
    except WaitkitError as error:
        return error.at(item.name)
    except Exception as error:
        # Even a fault of ours on one input must not cost the results of the others.
        return WaitkitError(f"internal error: {type(error).__name__}: {error}", item.name)


def _attempt_pickled(task: bytes) -> Any:
    import cloudpickle

    return _attempt(*cloudpickle.loads(task))


_adopted: _Work  # set only in a forked worker


def _adopt(work: _Work) -> None:
    import gc
    import signal

    global _adopted
    _adopted = work
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker with no traceback
    gc.freeze()  # sweeping the caller's objects would copy every page that holds them


def _attempt_adopted(index: int) -> Any:
    return _attempt(_adopted.job, _adopted.inputs[index])


def _cores() -> int:
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.current_process().daemon:
        return 1  # a daemon may have no children
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _connected(executor: Any) -> Iterator[Executor]:
    """An Executor from itself, a Dask client, or a scheduler's address."""
    if hasattr(executor, "submit"):
        yield executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
        return
    if not isinstance(executor, str):
        raise WaitkitError(f"expected an Executor, a number of processes or a Dask address, not {executor!r}")
    try:
        from distributed import Client
    except ImportError:
        raise WaitkitError("a scheduler's address needs Dask: pip install 'waitkit[dask]'") from None
    connect: Any = Client
    try:
        client = connect(executor, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise WaitkitError(f"cannot reach the Dask scheduler at {executor}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
