"""How much has arrived and been analysed. Plain SQL, since loading the mapped tables would slow the command."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from hashlib import blake2b
from pathlib import Path
from typing import Any

from sqlalchemy import text
from sqlalchemy.orm import Session

IMAGES = "images"
_DIGEST_BYTES = 8


def status(session: Session, unfinished: Mapping[str, Collection[Path]]) -> dict[str, Any]:
    """`unfinished` holds the files of each series that is still to be analysed, listed before the session began."""
    totals = Counter({name: count for name, count in session.execute(text("SELECT name, count FROM totals"))})
    for key, files in unfinished.items():
        known = session.execute(text("SELECT status, image_digests FROM series WHERE key = :key"), {"key": key}).first()
        totals[IMAGES] += len(image_digests(files) - unpack_digests(known.image_digests if known else b""))
        totals["waiting"] += 1
        if known:
            totals[known.status] -= 1
    return {IMAGES: totals[IMAGES], "series": {name: totals[name] for name in ("waiting", "done", "failed")}}


def image_digests(files: Iterable[Path]) -> set[bytes]:
    """In the spool, the part of a name before the first dot stands for the image's UID."""
    return {blake2b(file.name.partition(".")[0].encode(), digest_size=_DIGEST_BYTES).digest() for file in files}


def unpack_digests(packed: bytes) -> set[bytes]:
    return {packed[start : start + _DIGEST_BYTES] for start in range(0, len(packed), _DIGEST_BYTES)}
