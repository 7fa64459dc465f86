"""Running scenarios in other processes or on a Dask cluster.

A job is a scenario's bundle of files and so is its result, which means that workers need no shared disk.
"""

import contextvars
import importlib
import itertools
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any, TypeVar

from rocekit.native import say_why_plain, source_hash, use_compiled_simulator
from rocekit.network import progress, worker
from rocekit.network.interrupts import Interrupts
from rocekit.network.plugins import watching
from rocekit_sim.formats.words import read_text
from rocekit_sim.report.names import SUMMARY_FILE
from rocekit_sim.scenario.loading import SCENARIO_FILE, load_scenario, split_plugin
from rocekit_sim.scenario.simulation import Run, simulate
from rocekit_spec.errors import InputError, ToolError

Files = dict[str, bytes]
Job = TypeVar("Job")
Result = TypeVar("Result")
_Call = tuple[bytes, str, object]
_Replies = Generator[tuple[int, Any], None, None]

DEPENDENCIES_FILE = "dependencies.json"
_CONNECT_SECONDS = 10


def full_results(bundle: Files) -> Files:
    """A task: all that ``rocekit sim -o`` writes."""
    with _unpacked(bundle) as path:
        return _result_files(simulate(load_scenario(path)))


def watched_results(job: tuple[Files, Path | None], *, brief: bool = False) -> Files:
    """A task on a bundle and the original of its plugin, if any: its results, and what the plugin read.

    ``brief`` results are the summary alone.
    """
    bundle, original = job
    results = _summary_file if brief else _result_files
    with _unpacked(bundle) as path:
        scenario = load_scenario(path)
        if original is None:
            return results(simulate(scenario, progress.listener.get()))
        copy, name = split_plugin(scenario.settings.cc) or (path, "")
        if original.is_file() and read_text(original) == read_text(copy):  # It may look beside itself.
            scenario = load_scenario(path, {"cc": f"{original}:{name}" if name else str(original)})
        with watching(original, path.parent) as dependencies:
            run = simulate(scenario, progress.listener.get())
        return results(run) | {DEPENDENCIES_FILE: dependencies.encode()}


def summary_only(bundle: Files) -> dict[str, Any]:
    """A task: what ``rocekit sim --json`` prints."""
    with _unpacked(bundle) as path:
        return dict(simulate(load_scenario(path), progress.listener.get()).summary)


def run_bundles(
    task: Callable[[Job], Result],
    bundles: list[Job],
    *,
    jobs: int | None,
    scheduler: str | None = None,
    on_progress: Callable[[int, float], None] = lambda index, share: None,
) -> Iterator[tuple[int, Result | InputError]]:
    """Each bundle's index and result, as they finish. One bad scenario does not stop the others.

    ``on_progress`` hears how far each local run has come, if its task tells.
    """
    pickled, version = pickle.dumps(task), source_hash(everything=True)
    calls = [(pickled, version, bundle) for bundle in bundles]
    workers = min(jobs or _usable_cores(), len(bundles))
    if not bundles:
        return
    if scheduler:
        replies = _on_cluster(calls, scheduler)
    elif workers > 1:
        replies = _on_processes(calls, workers, on_progress)
    else:
        use_compiled_simulator()  # A warning should come before the wait.
        replies = _in_this_process(calls, on_progress)
    with closing(replies):
        for index, (cause, result) in replies:
            if cause:
                say_why_plain(cause)
            yield index, result


def _result_files(run: Run) -> Files:
    from rocekit_sim.report.run import result_files  # It brings matplotlib, which a summary does not need.

    return result_files(run)


def _summary_file(run: Run) -> Files:
    return {SUMMARY_FILE: json.dumps(run.summary).encode()}


@contextmanager
def _unpacked(bundle: Files) -> Iterator[Path]:
    """The scenario's file, in a folder that only the user can read."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in bundle.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        try:
            yield Path(folder, SCENARIO_FILE)
        except InputError as error:
            raise InputError(str(error).replace(folder + os.sep, "")) from None


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _started(scratch: str) -> Iterator[tuple[subprocess.Popen[bytes], Connection]]:
    """Not by ``multiprocessing``, which would first import the user's script, and so the plain simulator."""
    (near, far), (lifeline, held) = Pipe(), Pipe(duplex=False)
    ends = [far.fileno(), lifeline.fileno()]
    command = [sys.executable, "-P", "-m", worker.__name__, *map(str, ends), scratch]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with ExitStack() as stack, near, held:
        # A terminal sends Ctrl-C to the workers too. They inherit this mask, and so print no traceback.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            with far, lifeline:
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment, pass_fds=ends)
            stack.enter_context(process)
            stack.callback(process.kill)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield process, near


def _in_this_process(calls: Sequence[_Call], on_progress: Callable[[int, float], None]) -> _Replies:
    for index, call in enumerate(calls):
        context = contextvars.copy_context()
        context.run(progress.listener.set, partial(on_progress, index))
        yield index, context.run(worker.work, *call)


def _on_processes(
    calls: Sequence[_Call], workers: int, on_progress: Callable[[int, float], None]
) -> _Replies:
    """An interrupt kills the workers at once, and is raised after the results that were ready are yielded.

    A pipe for each worker, since ``concurrent.futures`` can hang if one is killed while it sends or receives.
    """
    waiting = enumerate(calls)
    started: list[tuple[subprocess.Popen[bytes], Connection]] = []
    busy: dict[Any, int] = {}

    def kill() -> None:
        for process, _pipe in started:
            process.kill()

    def assign(pipe: Connection) -> None:
        for index, call in itertools.islice(waiting, 1):
            busy[pipe] = index
            with suppress(ConnectionError):  # A dead worker shows when its pipe is read.
                pipe.send(call)

    with Interrupts(kill) as interrupts, ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        started += [stack.enter_context(_started(scratch)) for _ in range(workers)]
        if interrupts.caught:
            return
        for _, pipe in started:
            assign(pipe)
        while busy:
            ready: Any = wait(list(busy))[0]
            index = busy.pop(ready)
            try:
                reply = ready.recv()
            except (EOFError, OSError):
                if interrupts.caught:
                    continue
                raise ToolError(
                    "a worker was killed, perhaps for want of memory: try again with fewer --jobs"
                ) from None
            if isinstance(reply, Exception):
                raise reply
            if isinstance(reply, float):
                busy[ready] = index
                on_progress(index, reply)
                continue
            assign(ready)
            yield index, reply


def _on_cluster(calls: Sequence[_Call], address: str) -> _Replies:
    try:
        distributed = importlib.import_module("distributed")  # By name, since it is optional and untyped.
    except ImportError:
        raise ToolError(
            "--scheduler needs Dask: install rocekit's `cluster` extra, or `distributed`"
        ) from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ToolError(
            f"--scheduler {address}: {error}. Start one with `dask scheduler`, and give its address"
        ) from None
    with client:
        futures = {
            client.submit(partial(worker.work, *call), pure=False): at for at, call in enumerate(calls)
        }
        for future in distributed.as_completed(list(futures)):
            try:
                result = future.result()
            except (distributed.KilledWorker, distributed.CancelledError, ImportError) as error:
                raise ToolError(
                    f"--scheduler {address}: {error}. See that its workers are up, with rocekit"
                ) from None
            yield futures.pop(future), result
            future.release()
