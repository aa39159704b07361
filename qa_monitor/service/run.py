"""Running the service until a signal stops it."""

import logging
import signal
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout

from qa_monitor.errors import InputError
from qa_monitor.service.logs import start_logging
from qa_monitor.service.ports import PortProcess, dicom_port, web_port
from qa_monitor.service.roles import ServiceRole
from qa_monitor.settings import Settings
from qa_monitor.store.database import Database, DatabaseDownError, connect, make_data_dir, open_database

log = logging.getLogger(__name__)

_PORTS = {ServiceRole.RECEIVER: ("dicom_port", dicom_port), ServiceRole.WEB: ("web_port", web_port)}
_WATCH_SECONDS = 1


def run(settings: Settings, roles: Collection[ServiceRole]) -> None:
    """With no roles named it takes them all, and is the only such service on its data."""
    start_logging()
    make_data_dir(settings)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with ExitStack() as parts:
        if not roles:
            parts.enter_context(_sole_service(settings))
            roles = set(ServiceRole)
        ports = {setting: PortProcess(role, load) for role, (setting, load) in _PORTS.items() if role in roles}
        for port in ports.values():
            parts.callback(port.stop)
        db = _database(settings) if set(roles) - {ServiceRole.RECEIVER} else None
        if db and settings.demo:
            from qa_monitor.demo.site import prepare

            prepare(db, settings)
        for setting, port in ports.items():
            settings = settings.model_copy(update={setting: port.listen(settings)})
        _announce(settings, roles)
        if settings.demo and ServiceRole.RECEIVER in roles:
            from qa_monitor.demo.live import pushing

            parts.enter_context(pushing(settings, settings.dicom_port))
        if db and ServiceRole.COORDINATOR in roles:
            parts.enter_context(_coordinating(settings, db, stop))
        while not stop.wait(_WATCH_SECONDS):
            for port in ports.values():
                port.revive(settings)
    log.info("Stopped.")


@contextmanager
def _sole_service(settings: Settings) -> Iterator[None]:
    lock = FileLock(settings.data_dir / "service.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"A service is already running on {settings.data_dir}.") from None
    try:
        yield
    finally:
        lock.release()


def _database(settings: Settings) -> Database:
    try:
        return open_database(settings)
    except DatabaseDownError as error:
        log.warning("%s Images are received all the same.", error)
        return connect(settings)


@contextmanager
def _coordinating(settings: Settings, db: Database, stop: threading.Event) -> Iterator[None]:
    """If the coordinator fails, the whole service stops with its error."""
    from qa_monitor.service.coordination import coordinate

    with ThreadPoolExecutor(1, thread_name_prefix="coordinator") as thread:
        ended = thread.submit(coordinate, settings, db, stop)
        ended.add_done_callback(lambda _: stop.set())
        try:
            yield
        finally:
            stop.set()
        ended.result()


def _announce(settings: Settings, roles: Collection[ServiceRole]) -> None:
    lines = ["QA Monitor is running" + (", on a made-up demo site." if settings.demo else ".")]
    if ServiceRole.RECEIVER in roles:
        lines.append(f"  Push to   {settings.dicom_host}:{settings.dicom_port}, AE title {settings.ae_title}")
    if ServiceRole.WEB in roles:
        lines.append(f"  Look at   {settings.dashboard_url}")
    print(*lines, f"  Data in   {settings.data_dir}", "Press Ctrl-C to stop.", sep="\n", flush=True)
