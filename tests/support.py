"""Small helpers for tests that run real processes."""

import os
import shutil
import socket
import subprocess
import sys
import time

import pytest

QA_MONITOR = [sys.executable, "-m", "qa_monitor"]


def qa_monitor(*arguments, check=True, **options):
    result = subprocess.run([*QA_MONITOR, *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or result.returncode == 0, result.stderr
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=90):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.1)
    return value


def program(name, *folders):
    """The path of a system program. Without it the test is skipped, except in CI, which must run every test."""
    # pynetdicom installs scripts that have the names of dcmtk's.
    path = [
        folder for folder in os.get_exec_path() if not folder.startswith(sys.prefix + os.sep) or sys.prefix == "/usr"
    ]
    if found := shutil.which(name, path=os.pathsep.join([*path, "/usr/sbin", *map(str, folders)])):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
