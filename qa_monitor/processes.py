"""What every child process does."""

import multiprocessing
import os
import threading


def die_with_parent() -> None:
    """Even a parent that is killed outright leaves no child to hold its ports or memory."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=watch, name="parent watch", daemon=True).start()


def use_one_thread_each() -> None:
    """Every core has a worker, so threads inside the numeric libraries would only fight. Call before importing them."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
