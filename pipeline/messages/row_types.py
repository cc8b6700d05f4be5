"""JSON objects with known keys, which msgspec reads and writes far quicker as Structs than as dicts."""

import functools
from typing import Any

import msgspec


class Row(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """Subclasses have a field for each key, in order."""


@functools.lru_cache(maxsize=256)
def row_type(keys: tuple[str, ...], value_type: Any, array_like: bool = False) -> Any:
    """None if there can be none: a Struct's keys cannot hold what JSON escapes."""
    if not keys or any(msgspec.json.encode(key)[1:-1] != key.encode() for key in keys):
        return None
    names = {f"column{column}": key for column, key in enumerate(keys)}
    fields = [(name, value_type) for name in names]
    return msgspec.defstruct("Row", fields, bases=(Row,), rename=names, array_like=array_like)
