"""Real processes that really die: our own workers, and those of a dask cluster on loopback."""

import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import psutil
import pytest
from batch.cores import QUICK, add_core

import napari_reg as nr
from napari_reg.batch import register_batch, task
from napari_reg.batch.cluster import cluster
from napari_reg.geometry import tiling
from napari_reg.stages import Linear


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def test_a_worker_that_dies_costs_one_pair(tmp_path):
    class Fatal(Linear):
        def run(self, pair, start):
            if pair.fixed.name == "b":
                os._exit(1)
            return super().run(pair, start)

    *_, folders = (add_core(tmp_path, name) for name in "abc")
    before = set(psutil.Process().children())

    batch = register_batch(folders, tmp_path / "out", [Fatal(**QUICK[0].model_dump())], workers=1)

    assert [row.has_result for row in batch.rows()] == [True, False, True]
    assert "worker died" in batch.rows()[1].reason
    left = set(psutil.Process().children()) - before
    assert all("resource_tracker" in " ".join(process.cmdline()) for process in left)


@pytest.fixture
def dask(tmp_path):
    """The address of a scheduler, and its two workers' processes."""
    pytest.importorskip("distributed")
    processes, file = [], tmp_path / "scheduler.json"
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def start(*words):
        command = [sys.executable, "-m", "dask", *words, *quiet, "--scheduler-file", file]
        processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--no-nanny", "--nthreads", "2", "--resources", "GPU=1")
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with cluster(address) as workers:
            wait_for(lambda: workers.size == 2)
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_results_and_outlives_a_worker(dask, tmp_path):
    address, processes = dask
    *_, folders = (add_core(tmp_path, f"core{n}") for n in range(4))

    def span(_):
        began = time.time()
        time.sleep(0.1)
        return os.getpid(), began, time.time()

    with cluster(address) as workers, tiling.tiles_on(workers):
        spans = sorted(tiling.mapped(span, range(6), is_portable=True))
        everyone = [psutil.Process(), *(psutil.Process(own.pid) for own in processes)]
        sockets = [own for process in everyone for own in process.net_connections()]
    assert {own.laddr.ip for own in sockets if own.status == "LISTEN"} == {"127.0.0.1"}
    assert {pid for pid, *_ in spans} <= {own.pid for own in processes[1:]}
    assert all(a[2] <= b[1] for a, b in pairwise(spans) if a[0] == b[0])  # one for each GPU

    def kill_one(progress):
        if progress.done == 1:
            processes[1].kill()

    batch = register_batch(
        folders, tmp_path / "out", QUICK, scheduler=address, on_progress=kill_one
    )

    assert processes[1].poll() is not None
    here = nr.register(*batch.pairs[0].read_images(), QUICK).transform.matrix
    for pair in batch.pairs:
        np.testing.assert_allclose(batch.result(pair).transform.matrix, here, atol=0.01)


def test_an_empty_address_starts_no_cluster():
    with pytest.raises(nr.InputError, match=r"address is empty|needs dask"), cluster(" "):
        pass


def test_each_gpu_takes_one_task_at_a_time(monkeypatch):
    monkeypatch.setattr(task, "devices_for", lambda _: ["cuda:0", "cuda:1"])
    locks = {name: threading.Lock() for name in ("cuda:0", "cuda:1")}
    both_in_use = threading.Barrier(2, timeout=60)

    def work(_):
        with task.claimed("auto") as device:
            assert locks[device].acquire(blocking=False)
            both_in_use.wait()
            locks[device].release()
            return device

    with ThreadPoolExecutor(6) as threads:
        assert sorted(threads.map(work, range(6))) == ["cuda:0"] * 3 + ["cuda:1"] * 3
