import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from distributed import Client

from qa_monitor.errors import InputError
from qa_monitor.pipeline.batches import Runner
from qa_monitor.pipeline.cluster import cluster_workers
from qa_monitor.pipeline.tasks import measure_span
from qa_monitor.pipeline.workers import TaskFailedError
from tests.ct import ct_series
from tests.pipeline.site import counts, stored, take
from tests.support import eventually, free_port


@pytest.fixture(scope="module")
def cluster():
    """A client of a real scheduler that has two workers."""
    port = free_port()
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    environment = os.environ | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    with ExitStack() as running:
        for command in (["scheduler", "--port", str(port)], ["worker", address, "--nworkers", "2", "--nthreads", "1"]):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *command, *local], env=environment, process_group=0
            )
            running.callback(process.wait)
            running.callback(os.killpg, process.pid, signal.SIGKILL)
        client = running.enter_context(Client(address, timeout=90, set_as_default=False))
        client.wait_for_workers(2, timeout=90)
        yield client


def test_a_series_is_finished_though_a_worker_is_killed_in_the_middle(settings, db, cluster):
    pids = cluster.run(os.getpid)

    class Killing:
        spans = 0

        def submit(self, task, *arguments):
            future = workers.submit(task, *arguments)
            self.spans += task is measure_span
            if self.spans == 2:
                busy = eventually(lambda: [worker for worker, tasks in cluster.processing().items() if tasks])
                os.kill(pids[busy[0]], signal.SIGKILL)
                self.spans += 1
            return future

    with cluster_workers(cluster.scheduler.address, settings) as workers:
        take(settings, db, ct_series(100, size=32), Killing())
    assert [stack["slices"] for stack in stored(db)] == [100]
    assert counts(db)["series"] == {"waiting": 0, "done": 1, "failed": 0}
    cluster.wait_for_workers(2, timeout=90)
    assert len(set(cluster.run(os.getpid).values()) & set(pids.values())) == 1


def test_a_hung_task_ends_its_worker(settings, cluster):
    with cluster_workers(cluster.scheduler.address, settings.model_copy(update={"task_seconds": 0.5})) as workers:
        ((_, outcome),) = Runner(workers).each(time.sleep, [(0, (1000,))])
    assert isinstance(outcome, TaskFailedError)


def test_a_scheduler_off_loopback_needs_tls(settings):
    with pytest.raises(InputError, match="tls://"), cluster_workers("tcp://scheduler.invalid:8786", settings):
        pass
