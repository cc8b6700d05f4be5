"""Reading JSON whose fields have the user's names."""

from collections.abc import Callable
from typing import Any

import msgspec

from priorflow.pipeline.messages.fields import Fields


def parser[Shape: msgspec.Struct](fields: Fields, shape: type[Shape]) -> Callable[[bytes], Shape]:
    """Return a function that reads the parts that `shape` has out of the user's JSON."""
    parts = msgspec.structs.fields(shape)
    paths = {part.name: fields.paths[part.name] for part in parts if part.name in fields.paths}
    if not fields.flat:
        return lambda raw: msgspec.convert(_pick(_parse_object(raw), paths), shape)
    # Renaming inside the decoder costs nothing per message.
    renamed = msgspec.defstruct(
        shape.__name__,
        [(part.name, part.type, part.default) for part in parts],
        bases=(shape,),
        kw_only=True,
        rename=lambda name: paths.get(name, f"(no {name})"),
    )
    parse: Callable[[bytes], Any] = msgspec.json.Decoder(renamed).decode
    return parse


_parse_object = msgspec.json.Decoder(dict[str, Any]).decode


def _pick(document: dict[str, Any], paths: dict[str, str]) -> dict[str, Any]:
    def follow(path: str) -> Any:
        if path in document:  # a flat name with a dot in it
            return document[path]
        found: Any = document
        for step in path.split("."):
            found = found.get(step) if isinstance(found, dict) else None
        return found

    return {name: follow(path) for name, path in paths.items()}
