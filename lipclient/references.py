"""Tells the text that refers to a stored data set from the path of a file."""

import re
from pathlib import Path

DATASET_NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
"""It has no dot and no slash, so that a mistyped path is not taken for a name. Every id has this form too."""


def is_dataset_id(text: str) -> bool:
    """A whole id, or its start."""
    return bool(re.fullmatch("d-[0-9a-f]{8,32}", text))


def is_dataset_reference(text: str) -> bool:
    """An id or a name. A file of that name comes first, unless the text is a whole id."""
    if re.fullmatch("d-[0-9a-f]{32}", text):
        return True
    return bool(re.fullmatch(DATASET_NAME_PATTERN, text)) and not Path(text).is_file()
