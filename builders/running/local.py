"""A Dask cluster of one-core workers on this machine, which only its driver can use."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
import psutil
from dask.system import CPU_COUNT
from distributed import LocalCluster
from distributed.system import MEMORY_LIMIT

# A Dask worker and its idle sandbox, beside what the calculation may use.
_WORKER_OVERHEAD_BYTES = 400 * 10**6

_SETTINGS = {
    # The scheduler shares the driver's process, and these histories and samplers would grow or slow it.
    "distributed.admin.low-level-log-length": 0,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    # A laptop that slept has not lost its workers.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Dask's default would make every density cloud pay for fresh pages.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}
_LEAVE_CTRL_C_TO_THE_DRIVER = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"


def default_worker_count(memory_bytes: int) -> int:
    available = min(MEMORY_LIMIT, psutil.virtual_memory().available)
    return max(1, min(int(CPU_COUNT), int(available) // (memory_bytes + _WORKER_OVERHEAD_BYTES)))


@contextmanager
def local_cluster(count: int) -> Iterator[LocalCluster]:
    with TemporaryDirectory(prefix="edbench-") as folder, dask.config.set(_SETTINGS):
        cluster = LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            # Other accounts reach loopback too, and a scheduler runs whatever it is sent.
            security=True,
            dashboard_address=None,
            # Without this, the scheduler's HTTP server starts all the same, on port 8787.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            preload=[_LEAVE_CTRL_C_TO_THE_DRIVER],
            local_directory=Path(folder),
            silence_logs=logging.CRITICAL,
        )
        with cluster:
            yield cluster
