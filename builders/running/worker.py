"""The worker's side: each of its threads runs tasks in a checked sandbox, within the time limit."""

import threading
from typing import Protocol

from edbench_datasets.errors import EDBenchError

from ..engines.base import ENGINE_ENVIRONMENT, Crashed, out_of_time
from ..journal import Outcome
from .calculation import Job, cause_of
from .sandbox import Died, OutOfTime, Sandbox

# A first check may compile code or load libraries from a busy network disk.
_CHECK_SECONDS = 1800.0

_thread = threading.local()


class Task(Protocol):
    def run(self, job: Job) -> Outcome:
        """Raises only for what is not the molecule's fault, or may not be."""

    def failed(self, stage: str, cause: str) -> Outcome: ...


class WorkerFault(EDBenchError):
    """A worker cannot compute anything, whatever the molecule. `record` is its address."""


def check(job: Job) -> dict[str, str]:
    """Check the engine in this thread's sandbox, which is started if need be."""
    _thread.job = None
    try:
        if not hasattr(_thread, "sandbox") or not _thread.sandbox.is_open:
            _thread.sandbox = Sandbox(ENGINE_ENVIRONMENT)
        versions: dict[str, str] = _thread.sandbox.call(_CHECK_SECONDS, job.check)
    except Exception as error:
        raise _fault(f"cannot run the {job.engine.name} engine", error) from None
    _thread.job = _identity(job)
    return versions


def perform(task: Task, job: Job, *, last_try: bool = False) -> Outcome:
    """A crash or a fault of the disk gets a second try, because its cause may have passed."""
    if getattr(_thread, "job", None) != _identity(job) or not _thread.sandbox.is_open:
        check(job)
    sandbox: Sandbox = _thread.sandbox
    try:
        return sandbox.call(job.limits.timeout_seconds, task.run, job)
    except OutOfTime:
        return task.failed("timeout", out_of_time(job.limits.timeout_seconds).cause)
    except (Died, Crashed, OSError, ImportError) as error:
        if not last_try:
            return perform(task, job, last_try=True)
        if isinstance(error, Died):
            return task.failed("crash", f"the engine's process ended twice: {error}")
        if isinstance(error, Crashed):
            return task.failed("crash", error.cause)
        raise _fault("cannot go on", error) from None


def _identity(job: Job) -> tuple[object, ...]:
    return job.engine.name, job.recipe, job.limits


def _fault(what: str, error: Exception) -> WorkerFault:
    from distributed import get_worker

    cause = str(error) if isinstance(error, EDBenchError | OSError) else cause_of(error)
    return WorkerFault(f"this worker {what}: {cause}", record=get_worker().address)
