"""Where the service keeps maps and previews. A study has a folder of its own in each place, to be erased whole."""

from hashlib import blake2b
from pathlib import Path


def study_folder(root: Path, study_uid: str) -> Path:
    return root / blake2b(study_uid.encode(), digest_size=16).hexdigest()


def scan_folder(root: Path, study_uid: str, key: str) -> Path:
    return study_folder(root, study_uid) / key
