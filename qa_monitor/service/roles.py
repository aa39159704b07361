"""The parts of the service that can run on separate machines."""

from enum import StrEnum


class ServiceRole(StrEnum):
    RECEIVER = "receiver"
    COORDINATOR = "coordinator"
    WEB = "web"
