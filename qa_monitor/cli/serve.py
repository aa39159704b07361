"""The `serve` command."""

from typing import Annotated

import typer

from qa_monitor.cli.common import DataDir
from qa_monitor.service.roles import ServiceRole

_DEMO_QUIET_SECONDS = 3


def serve(
    demo: Annotated[bool, typer.Option("--demo", help="Run a made-up site, in a data directory of its own.")] = False,
    data_dir: DataDir = None,
    dicom_host: Annotated[str | None, typer.Option(help="Address of the DICOM port.  [default: 127.0.0.1]")] = None,
    dicom_port: Annotated[int | None, typer.Option(help="The port to push to.  [default: 11112]")] = None,
    web_host: Annotated[str | None, typer.Option(help="Address of the web port.  [default: 127.0.0.1]")] = None,
    web_port: Annotated[int | None, typer.Option(help="The dashboard's port.  [default: 8501]")] = None,
    role: Annotated[list[ServiceRole] | None, typer.Option(help="Run only this part. Can be repeated.")] = None,
) -> None:
    """Receive, analyse and show CT exams until stopped."""
    from qa_monitor.processes import use_one_thread_each
    from qa_monitor.settings import load_settings

    use_one_thread_each()
    from qa_monitor.service.run import run

    ports = {"dicom_host": dicom_host, "dicom_port": dicom_port, "web_host": web_host, "web_port": web_port}
    settings = load_settings(data_dir=data_dir, demo=demo or None, **ports)
    if settings.demo and "quiet_seconds" not in settings.model_fields_set:
        settings = settings.model_copy(update={"quiet_seconds": _DEMO_QUIET_SECONDS})
    run(settings, role or [])
