"""A PACS with faults that Orthanc can't be made to have."""

import socket
from contextlib import contextmanager
from dataclasses import dataclass, field

from pynetdicom import AE, build_context, evt

from qa_monitor.peers import Pacs
from qa_monitor.receive.pacs.client import FIND, MOVE
from tests.ct import dataset

_UIDS = {"STUDY": "StudyInstanceUID", "SERIES": "SeriesInstanceUID", "IMAGE": "SOPInstanceUID"}


def in_range(value, wanted):
    low, dash, high = wanted.partition("-")
    return not wanted or low <= value <= ((high or "A") if dash else low)


@dataclass
class FakePacs:
    images: list
    destination_port: int
    gives_counts: bool = True
    tls: object = None
    on_find: object = None
    """Called with each query's event. If it returns a status, that is the whole answer."""
    on_send: object = None
    """Called with the move's event and each image. If it returns a status, the move ends with it."""
    queries: list = field(default_factory=list)
    sent: list = field(default_factory=list)

    @contextmanager
    def running(self, **options):
        entity = AE("FAKE")
        entity.supported_contexts = [build_context(FIND), build_context(MOVE)]
        entity.requested_contexts = [build_context("1.2.840.10008.5.1.4.1.1.2", "1.2.840.10008.1.2.1")]
        handlers = [(evt.EVT_C_FIND, self._find), (evt.EVT_C_MOVE, self._move), (evt.EVT_CONN_OPEN, _no_delay)]
        server = entity.start_server(("127.0.0.1", 0), block=False, ssl_context=self.tls, evt_handlers=handlers)
        try:
            yield Pacs(
                host="127.0.0.1", port=server.server_address[1], called_ae="FAKE", images_per_second=1e6, **options
            )
        finally:
            server.shutdown()

    def _matching(self, query):
        def has_uid(image, keyword):
            wanted = query.get(keyword)
            return not wanted or image.get(keyword) in ([wanted] if isinstance(wanted, str) else wanted)

        return [
            image
            for image in self.images
            if all(has_uid(image, keyword) for keyword in _UIDS.values())
            and all(in_range(image.get(keyword), query.get(keyword) or "") for keyword in ("StudyDate", "StudyTime"))
        ]

    def _find(self, event):
        self.queries.append(query := event.identifier)
        if status := self.on_find and self.on_find(event):
            yield status, None
            return
        groups = {}
        for image in self._matching(query):
            groups.setdefault(image.get(_UIDS[query.QueryRetrieveLevel]), []).append(image)
        for group in groups.values():
            match = dataset(**{element.keyword: group[0].get(element.keyword) for element in query})
            if self.gives_counts:
                match.NumberOfStudyRelatedInstances = match.NumberOfSeriesRelatedInstances = len(group)
            yield 0xFF00, match

    def _move(self, event):
        if event.move_destination != "QA_MONITOR":
            yield None, None
            return
        matching = self._matching(event.identifier)
        yield "127.0.0.1", self.destination_port, {"evt_handlers": [(evt.EVT_CONN_OPEN, _no_delay)]}
        yield len(matching)
        for image in matching:
            if status := self.on_send and self.on_send(event, image):
                yield status, None
                return
            self.sent.append(image)
            yield 0xFF00, image


def _no_delay(event):
    event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
