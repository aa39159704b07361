"""Review images lie beside the database, one file for each stack."""

import os
from pathlib import Path

from qa_monitor.settings import Settings


def review_path(settings: Settings, stack_key: str) -> Path:
    return settings.review_dir / stack_key[:2] / stack_key


def read_review_file(settings: Settings, stack_key: str) -> bytes | None:
    """None where the stack never had one, or it has expired."""
    try:
        return review_path(settings, stack_key).read_bytes()
    except FileNotFoundError:
        return None


def write_review_file(settings: Settings, stack_key: str, data: bytes) -> None:
    path = review_path(settings, stack_key)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
