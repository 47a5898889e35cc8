"""The driver's side: keeps the workers fed from a stream of tasks and saves each outcome as it arrives."""

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future
from queue import SimpleQueue

from distributed import KilledWorker

from edbench_datasets.errors import EDBenchError

from ..journal import Journal, Outcome
from .calculation import Job
from .cluster import Cluster
from .worker import Task, WorkerFault, perform

# One task runs and one waits, so that a worker never idles while the driver writes or reads.
_IN_FLIGHT_PER_THREAD = 2
# Dask itself moves a task three times before it reports its workers as killed.
_MOST_REQUEUES = 5


def run_tasks(
    tasks: Iterable[Task | None], job: Job, cluster: Cluster, journal: Journal, advance: Callable[[int], None]
) -> None:
    """Perform every task. None stands for one that is done already, and only moves the progress bar."""
    flight = _Flight(job, cluster, journal, advance)
    try:
        for task in tasks:
            if task is None:
                advance(1)
            else:
                while len(flight) >= _IN_FLIGHT_PER_THREAD * max(1, cluster.threads()):
                    flight.land(wait=True)
                flight.submit(task)
            flight.land(wait=False)
        while flight:
            flight.land(wait=True)
    except KeyboardInterrupt:
        flight.save_what_arrived()
        raise


class _Flight:
    """The tasks that have been submitted and are not yet in the journal."""

    def __init__(self, job: Job, cluster: Cluster, journal: Journal, advance: Callable[[int], None]):
        self._job, self._cluster, self._journal, self._advance = job, cluster, journal, advance
        self._tasks: dict[Future[Outcome], tuple[Task, int]] = {}
        self._arrived: SimpleQueue[Future[Outcome]] = SimpleQueue()

    def __len__(self) -> int:
        return len(self._tasks)

    def submit(self, task: Task, requeues: int = 0) -> None:
        future = self._cluster.executor.submit(perform, task, self._job)
        self._tasks[future] = task, requeues
        future.add_done_callback(self._arrived.put)

    def land(self, *, wait: bool) -> None:
        """Save all that has arrived in one commit, and requeue what a worker dropped."""
        arrived = [self._arrived.get()] if wait else []
        while not self._arrived.empty():
            arrived.append(self._arrived.get())
        if outcomes := [future.result() for future in arrived if _succeeded(future)]:
            self._journal.save(outcomes)
            self._advance(len(outcomes))
        for future in arrived:
            task, requeues = self._tasks.pop(future)
            if not _succeeded(future):
                self._requeue(future, task, requeues)

    def save_what_arrived(self) -> None:
        self._journal.save(future.result() for future in self._tasks if future.done() and _succeeded(future))

    def _requeue(self, future: Future[Outcome], task: Task, requeues: int) -> None:
        try:
            future.result()
        except CancelledError:
            raise EDBenchError("lost the Dask scheduler; run the same command again to resume") from None
        except WorkerFault as fault:
            self._cluster.dismiss(fault)
            self.submit(task, requeues)
        except KilledWorker:
            if requeues < _MOST_REQUEUES:
                self.submit(task, requeues + 1)
            else:
                self._journal.save([task.failed("worker", "every worker that took it died")])
                self._advance(1)


def _succeeded(future: Future[Outcome]) -> bool:
    return not future.cancelled() and future.exception() is None
