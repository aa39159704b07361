"""The images on disk, and the record of which series are still to be analysed.

    format                      the layout's version
    incoming/                   objects that are still arriving
    series/KEY/IMAGE.dcm        as they were sent; KEY and IMAGE are digests of the UIDs
    series/KEY/IMAGE.other-DIGEST.dcm       other content that came later under the same UID
    pending/KEY                 empty; its time is that of the series' last image
    claimed/KEY                 that marker, while the coordinator works on the series

Any number of processes may add images at once. An image is in place before its marker is set, and the coordinator
claims the marker before it lists the images, so none is ever missed.
"""

import errno
import hashlib
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from qa_monitor.errors import InputError
from qa_monitor.receive.identity import identify
from qa_monitor.receive.incoming import Incoming, sweep
from qa_monitor.receive.limits import Limits, NoRoomError, NotUnderstoodError
from qa_monitor.settings import Settings

FORMAT = "1"
_COPY_BYTES = 2**20
_COUNTED_SERIES = 1000


def series_key(series_uid: str) -> str:
    return _digest(series_uid.encode())


def image_name(sop_instance_uid: str) -> str:
    return _digest(sop_instance_uid.encode())


class Spool:
    """Reading a spool that isn't there finds it empty. The first image creates it."""

    def __init__(self, root: Path, limits: Limits | None = None) -> None:
        self.root = root
        self.limits = limits or Limits.of(Settings.model_construct())
        self._incoming, self._series = root / "incoming", root / "series"
        self._pending, self._claimed = root / "pending", root / "claimed"
        self._is_prepared = False
        self._image_counts: dict[str, int] = {}
        # No thread may count on a folder or marker that another has made and not yet synced.
        self._creating = threading.Lock()

    @classmethod
    def of(cls, settings: Settings) -> "Spool":
        return cls(settings.spool_dir, Limits.of(settings))

    def prepare(self) -> None:
        """Create the folders, and clear away what a crash left."""
        folders = (self.root.parent, self.root, self._incoming, self._series, self._pending, self._claimed)
        for folder in folders:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        stamp = self.root / "format"
        if not (found := stamp.exists() and stamp.read_text().strip()):
            stamp.touch(mode=0o600)
            stamp.write_text(FORMAT)
        elif found != FORMAT:
            raise InputError(f"The spool {self.root} was written by a newer QA Monitor. Upgrade this one.")
        for path in (stamp, *folders):
            _sync(path)
        self.sweep()
        self._is_prepared = True

    def sweep(self) -> None:
        sweep(self._incoming)

    # Adding

    def incoming(self) -> Incoming:
        if not (self._is_prepared and self._incoming.is_dir()):
            self.prepare()
        return Incoming(self._incoming, self.limits)

    def keep(self, incoming: Incoming) -> str:
        """File a whole object, and give its series' key. On return it would survive a power cut."""
        identity = identify(incoming.descriptor)
        key = _digest(identity.series_uid)
        os.fsync(incoming.descriptor)
        name = _digest(identity.sop_instance_uid)
        try:
            self._place(incoming.path, key, name)
        except FileNotFoundError:  # The rest of the series was discarded at that very moment.
            self._place(incoming.path, key, name)
        # Also after a duplicate: its first copy may have been cut off just before this line.
        self.reopen(key)
        return key

    def add_file(self, path: Path) -> str:
        """Copy a file in as if it had been pushed."""
        try:
            with path.open("rb") as source, self.incoming() as incoming:
                identify(source.fileno())
                while data := source.read(_COPY_BYTES):
                    incoming.write(data)
                return self.keep(incoming)
        except InputError as error:
            raise type(error)(f"{path}: {error}") from None
        except OSError as error:
            kind = NoRoomError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
            raise kind(f"{path}: {error.strerror}") from None

    def add_bytes(self, data: bytes) -> str:
        """The same for an upload, which then lies nowhere outside the spool."""
        with self.incoming() as incoming:
            incoming.write(data)
            return self.keep(incoming)

    def _place(self, source: str, key: str, name: str) -> None:
        folder = f"{self._series}/{key}"
        if not self._link(source, key, first := f"{folder}/{name}.dcm"):
            content = _content_digest(source)
            if content != _content_digest(first):
                self._link(source, key, f"{folder}/{name}.other-{content}.dcm")
        _sync(folder)

    def _link(self, source: str, key: str, target: str) -> bool:
        """False if the name is taken: unlike a rename, a link never overwrites."""
        with self._creating:
            if self._count(key) >= self.limits.series_images and not Path(target).exists():
                raise NoRoomError(f"the series is over the limit of {self.limits.series_images} images")
            if not os.path.isdir(folder := f"{self._series}/{key}"):  # noqa: PTH112
                Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
                _sync(self._series)
            try:
                os.link(source, target)
            except FileExistsError:
                return False
            self._image_counts[key] += 1
        return True

    def _count(self, key: str) -> int:
        """The images of a series. The folder is listed once, and again only before a refusal."""
        if self._image_counts.get(key, self.limits.series_images) >= self.limits.series_images:
            if len(self._image_counts) >= _COUNTED_SERIES:
                self._image_counts.clear()
            self._image_counts[key] = len(_names(self._series / key))
        return self._image_counts[key]

    # The coordinator's side

    def reopen(self, key: str) -> None:
        """Mark a series as still to be analysed, and start its quiet period anew."""
        marker = f"{self._pending}/{key}"
        with self._creating:
            try:
                os.utime(marker)
            except FileNotFoundError:
                self._pending.mkdir(mode=0o700, parents=True, exist_ok=True)
                Path(marker).touch(mode=0o600)
                # A file system with no journal does not write a new file along with its folder.
                with suppress(FileNotFoundError):
                    _sync(marker)
                _sync(self._pending)

    def settled(self, quiet_seconds: float) -> list[str]:
        """The pending series that have had no image for so long, oldest first."""
        now = time.time()
        times = _marker_times(self._pending)
        # A marker from the future means that the clock was set back; it must not wait for the clock to catch up.
        return sorted((key for key in times if abs(now - times[key]) >= quiet_seconds), key=times.__getitem__)

    def claim(self, key: str) -> bool:
        self._claimed.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            (self._pending / key).replace(self._claimed / key)
        except FileNotFoundError:
            return False
        _sync(self._claimed)
        return True

    def finish(self, key: str) -> None:
        """Drop the claim. If an image has come since, the series is still pending."""
        (self._claimed / key).unlink(missing_ok=True)

    def claimed(self) -> list[str]:
        return _names(self._claimed)

    def unfinished(self) -> list[str]:
        return list(self.waiting_since())

    def waiting_since(self) -> dict[str, float]:
        """For each pending or claimed series, the time of its last image."""
        # Markers move from pending to claimed, so in this order none slips through.
        return _marker_times(self._pending) | _marker_times(self._claimed)

    def is_unfinished(self, key: str) -> bool:
        return (self._pending / key).exists() or (self._claimed / key).exists()

    def keys(self) -> list[str]:
        return _names(self._series)

    def folder(self, key: str) -> Path:
        return self._series / key

    def files(self, key: str) -> list[Path]:
        """Of several files under one UID, the first to arrive comes first."""
        folder = self._series / key
        return [folder / name for name in _names(folder)]

    def image_names(self, key: str) -> set[str]:
        """One for each SOP Instance UID."""
        return {name.partition(".")[0] for name in _names(self._series / key)}

    def study_uid(self, key: str) -> str:
        """That of its first image, or ""."""
        with suppress(IndexError, OSError, NotUnderstoodError), self.files(key)[0].open("rb") as file:
            return identify(file.fileno()).study_uid.decode("ascii", "replace")
        return ""

    def discard(self, paths: Iterable[Path]) -> None:
        """Delete images, and the folders that this empties."""
        folders = set()
        for path in paths:
            path.unlink(missing_ok=True)
            folders.add(path.parent)
        for folder in folders:
            with suppress(OSError):
                folder.rmdir()

    def remove(self, key: str) -> None:
        """Delete a series, analysed or not."""
        (self._pending / key).unlink(missing_ok=True)
        self.finish(key)
        self.discard(self.files(key))


def _digest(uid: bytes) -> str:
    return hashlib.sha256(uid).hexdigest()[:32]


def _content_digest(path: str) -> str:
    """Of the data set alone, since the file meta information tells only how it travelled."""
    with Path(path).open("rb") as file:
        file.seek(identify(file.fileno()).dataset_offset)
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _names(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208
    except FileNotFoundError:
        return []


def _marker_times(folder: Path) -> dict[str, float]:
    times = {}
    for key in _names(folder):
        with suppress(FileNotFoundError):
            times[key] = (folder / key).stat().st_mtime
    return times


def _sync(path: Path | str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
