"""The driver's side: keeps the workers fed from a stream of tasks and saves each outcome as it arrives."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from queue import SimpleQueue

from distributed import KilledWorker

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
                flight.land(wait=False)
                continue
            flight.add(task)
            while len(flight) >= _IN_FLIGHT_PER_THREAD * max(1, cluster.threads()):
                flight.land(wait=True)
        while flight:
            flight.land(wait=True)
    except KeyboardInterrupt:
        flight.save_what_arrived()
        raise


class _Flight:
    """The tasks that have been taken on and are not yet in the journal.

    They leave and land in groups, which grow when the driver falls behind and so make it catch up.
    """

    def __init__(self, job: Job, cluster: Cluster, journal: Journal, advance: Callable[[int], None]):
        self._job, self._cluster, self._journal, self._advance = job, cluster, journal, advance
        self._tasks: dict[Future[Outcome], tuple[Task, int]] = {}
        self._boarding: list[tuple[Task, int]] = []
        self._arrived: SimpleQueue[Future[Outcome]] = SimpleQueue()

    def __len__(self) -> int:
        return len(self._tasks) + len(self._boarding)

    def add(self, task: Task, requeues: int = 0) -> None:
        self._boarding.append((task, requeues))

    def land(self, *, wait: bool) -> None:
        """Submit what was added, save all that has arrived in one commit, and requeue what was dropped."""
        self._submit()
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

    def _submit(self) -> None:
        if not self._boarding:
            return
        leaving, self._boarding = self._boarding, []
        futures = self._cluster.executor.submit_each(perform, [task for task, _ in leaving], job=self._job)
        self._tasks.update(zip(futures, leaving, strict=True))
        for future in futures:
            future.add_done_callback(self._arrived.put)

    def _requeue(self, future: Future[Outcome], task: Task, requeues: int) -> None:
        try:
            future.result()
        except WorkerFault as fault:
            self._cluster.dismiss(fault)
            self.add(task, requeues)
        except KilledWorker:
            if requeues < _MOST_REQUEUES:
                self.add(task, requeues + 1)
            else:
                self._journal.save([task.failed("worker", "every worker that took it died")])
                self._advance(1)


def _succeeded(future: Future[Outcome]) -> bool:
    return not future.cancelled() and future.exception() is None
