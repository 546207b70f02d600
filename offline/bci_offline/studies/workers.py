"""Where folds are fitted: in this process, in several on this computer, or on a Dask cluster."""

import itertools
import multiprocessing
import os
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from bci_models import onnx_cache
from bci_models.base import UserError
from bci_models.devices import gpu_count
from bci_offline.cell import Cell
from bci_offline.folds import Fold
from bci_offline.runs import Plan, Run
from bci_offline.training import fit_fold
from bci_stream.decoder.fitting import Fit, Fitter

# The threads of a Dask worker share torch's global random generator, which each fit seeds.
_FIT_LOCK = threading.Lock()


def fit(cell: Cell, key: str, folder: Path, fold: Fold | None, device: str) -> Fit:
    """Fit one fold on a worker, which reads the data itself and keeps its checkpoints in the run's folder."""
    with _FIT_LOCK:
        plan, fitter = _fitter(cell, key, choose_worker_device(device))
        return fit_fold(Run(folder, plan), fitter, fold)


@lru_cache(maxsize=1)
def _fitter(cell: Cell, key: str, device: str) -> tuple[Plan, Fitter]:
    plan, epochs = cell.prepare(cell.cohort())
    if plan.key != key:
        raise UserError("A worker sees other data or library versions. Give all workers the same files and packages.")
    return plan, Fitter(epochs, cell.recipe, device)


def usual_jobs(device: str) -> int:
    """How many folds to fit at once: one for each GPU, or for each four cores."""
    if ":" in device:
        return 1
    return _n_gpus(device) or max(1, (os.cpu_count() or 1) // 4)


@contextmanager
def executor(jobs: int, cluster: str | None) -> Iterator[Executor]:
    """A pool that fits folds: a cluster's workers, several processes, or one thread."""
    if cluster:
        with _client(cluster) as client:
            yield client.get_executor(pure=False)
        return
    pool = _create_process_pool(jobs) if jobs > 1 else ThreadPoolExecutor(1)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _n_gpus(device: str) -> int:
    return 0 if device == "cpu" else gpu_count()


def _create_process_pool(jobs: int) -> Executor:
    """Each process gets its share of the cores."""
    thread_count = max(1, (os.cpu_count() or 1) // jobs)
    return ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _limit_threads, (thread_count,))


def _limit_threads(thread_count: int) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", str(thread_count))
    threadpool_limits(thread_count)


def choose_worker_device(device: str) -> str:
    """Return the device for this process. Unless `device` names one GPU, a host's workers spread over all of them."""
    if ":" in device or _n_gpus(device) < 2:
        return device
    return f"cuda:{_acquire_worker_index()[0] % gpu_count()}"


@cache
def _acquire_worker_index() -> tuple[int, FileLock]:
    """Return the lowest index that no other worker on this host holds. The cache keeps its lock until the exit."""
    for index in itertools.count():
        lock = FileLock(onnx_cache.folder().parent / "workers" / f"{socket.gethostname()}-{index}", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            break
    return index, lock


def _client(address: str) -> Any:
    try:
        from distributed import Client

        return Client(address, timeout=15)
    except ImportError as error:
        raise UserError('--cluster needs Dask. Run: pip install "bci-stream-decoder[cluster]"') from error
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address}. Check the address that `dask scheduler` printed."
        ) from error
