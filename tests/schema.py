"""The JSON Schema of the messages. `python -m tests.schema > docs/messages.schema.json` writes it anew."""

from typing import Any

import msgspec

from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.messages.summary import Summary
from priorflow.pipeline.messages.wire import Prediction, WireMessage


def schema() -> dict[str, Any]:
    """Describes an input message; the kinds of output are among its `$defs`."""
    (message, *_), definitions = msgspec.json.schema_components([WireMessage, Prediction, StreamReport, Summary])
    has_content = [{"required": [name]} for name in ("scores", "features", "text")] + [{"required": ["id", "label"]}]
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | message | {"anyOf": has_content, "$defs": definitions}


if __name__ == "__main__":
    print(msgspec.json.format(msgspec.json.encode(schema())).decode())
