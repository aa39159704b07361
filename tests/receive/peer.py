"""A sender that puts on the wire whatever a test gives it, and can stop at any byte."""

import socket
import struct
from io import BytesIO

from pydicom import uid
from pynetdicom import build_context
from pynetdicom.dsutils import decode, encode
from pynetdicom.pdu import A_ASSOCIATE_RQ
from pynetdicom.pdu_primitives import A_ASSOCIATE, ImplementationClassUIDNotification, MaximumLengthNotification

from tests.ct import dataset

ACCEPT, REJECT, P_DATA, RELEASE, RELEASED, ABORT = range(2, 8)
PIECE_BYTES = 131060


def pdu(kind, body):
    return struct.pack(">BxL", kind, len(body)) + body


def fragment(data, *, command=False, last=True, context=1):
    return struct.pack(">LBB", len(data) + 2, context, command | last << 1) + data


def request(ae_title="SCANNER", syntax=uid.ExplicitVRLittleEndian, max_pdu=16384):
    primitive = A_ASSOCIATE()
    primitive.application_context_name = "1.2.840.10008.3.1.1.1"
    primitive.calling_ae_title, primitive.called_ae_title = ae_title, "ORTHANC"
    context = build_context(uid.CTImageStorage, syntax)
    context.context_id = 1
    primitive.presentation_context_definition_list = [context]
    length, implementation = MaximumLengthNotification(), ImplementationClassUIDNotification()
    length.maximum_length_received, implementation.implementation_class_uid = max_pdu, "1.2.3"
    primitive.user_information = [length, implementation]
    return A_ASSOCIATE_RQ(primitive).encode()


def store_command(sop_uid="1.2.3", field=1):
    command = dataset(AffectedSOPClassUID=uid.CTImageStorage, AffectedSOPInstanceUID=sop_uid, Priority=0)
    command.update(dataset(CommandField=field, MessageID=7, CommandDataSetType=1))
    body = encode(command, True, True)
    return struct.pack("<HHLL", 0, 0, 4, len(body)) + body


def encoded(image):
    return encode(image, False, True)


def store_message(data, sop_uid="1.2.3"):
    pieces = [data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES)] or [b""]
    fragments = [fragment(piece, last=number == len(pieces)) for number, piece in enumerate(pieces, 1)]
    return b"".join(pdu(P_DATA, one) for one in [fragment(store_command(sop_uid), command=True), *fragments])


class Peer:
    def __init__(self, port, source="127.0.0.1"):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60, source_address=(source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stream.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def read(self):
        """The next PDU's kind and body; the kind is None once the connection has ended."""
        try:
            header = self._stream.read(6)
        except ConnectionResetError:
            header = b""
        if len(header) < 6:
            return None, b""
        kind, length = struct.unpack(">BxL", header)
        return kind, self._stream.read(length)

    def associate(self, **options):
        self.send(request(**options))
        kind, body = self.read()
        if kind != ACCEPT:
            raise ConnectionError(f"PDU {kind} in place of an acceptance: {body}")
        return self

    def response(self):
        command_set, flags = b"", 0
        while not flags & 2:
            kind, body = self.read()
            if kind != P_DATA:
                raise ConnectionError(f"PDU {kind} in place of a response")
            command_set, flags = command_set + body[6:], body[5]
        return decode(BytesIO(command_set), True, True)

    def store(self, image):
        """Of a data set or its bytes. Gives the response."""
        self.send(store_message(image if isinstance(image, bytes) else encoded(image)))
        return self.response()
