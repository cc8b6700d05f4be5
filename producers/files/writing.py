"""Writing JSON objects in the format that a file's name asks for."""

import csv
import io
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from xopen import xopen
lazy import duckdb

from priorflow.pipeline.atomic import replacing
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.json_codec import encode
from priorflow.producers.files.json_lines import flattened, json_object
lazy from priorflow.producers.files.parquet import CONFIGURATION

_COMPRESSIONS = ("gz", "bz2", "xz", "zst")
_DELIMITERS = {"csv": ",", "tsv": "\t"}
_SQL_TYPES = {(bool,): "BOOLEAN", (int,): "BIGINT", (float,): "DOUBLE", (float, int): "DOUBLE"}


@contextmanager
def writing(path: Path) -> Iterator[Callable[[Sequence[bytes]], None]]:
    """Yield a function that takes lines of JSON. The file appears only if the block ends well."""
    endings = path.name.lower().split(".")[1:]
    compression: Any = endings.pop() if endings and endings[-1] in _COMPRESSIONS else None
    kind = endings[-1] if endings else ""
    is_table = kind in (*_DELIMITERS, "parquet")
    with (
        replacing(path) as raw,
        xopen(raw, "wb", threads=0, format=compression) if compression else nullcontext(raw) as file,
        # A later row may bring a new column, so a table is written once all its rows are known.
        tempfile.TemporaryFile() if is_table else nullcontext(file) as lines,
    ):

        def write(objects: Sequence[bytes]) -> None:
            lines.write(b"\n".join([*objects, b""]))
            if lines is raw:
                raw.flush()

        yield write
        if kind == "parquet":
            _write_parquet(lines, file)
        elif is_table:
            _write_delimited(lines, list(_column_types(lines)), file, _DELIMITERS[kind])


def _rows(lines: IO[bytes]) -> Iterator[dict[str, Any]]:
    lines.seek(0)
    for line in lines:
        if (found := json_object(line)) is None:
            raise PriorflowError(f"{line[:60]!r} is not a JSON object, so it cannot be a table's row; write JSON Lines")
        yield flattened(found, lambda path: False)


def _column_types(lines: IO[bytes]) -> dict[str, set[type]]:
    types: dict[str, set[type]] = {}
    for row in _rows(lines):
        for name, value in row.items():
            types.setdefault(name, set()).add(str if type(value) is int and value.bit_length() > 63 else type(value))
    return types or {"id": set()}


def _write_delimited(lines: IO[bytes], names: list[str], file: Any, delimiter: str) -> None:
    text = io.TextIOWrapper(file, "utf-8", newline="")
    table = csv.writer(text, delimiter=delimiter)
    table.writerow(names)
    for row in _rows(lines):
        table.writerow([encode(cell).decode() if type(cell) is list else cell for cell in map(row.get, names)])
    text.detach()


def _write_parquet(lines: IO[bytes], file: IO[bytes]) -> None:
    types = {
        name: _SQL_TYPES.get(tuple(kind for kind in (bool, float, int, list, str) if kind in kinds), "VARCHAR")
        for name, kinds in _column_types(lines).items()
    }
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=CONFIGURATION) as database:
        with Path(folder, "rows.csv").open("wb") as rows:
            _write_delimited(lines, list(types), rows, ",")
        reader = "read_csv($rows, auto_detect = false, header = true, quote = '\"', escape = '\"', columns = $types)"
        names = {"rows": rows.name, "types": types, "made": str(made := Path(folder, "made.parquet"))}
        try:
            database.execute(f"COPY (FROM {reader}) TO $made (FORMAT parquet)", names)
        except duckdb.Error as error:
            raise PriorflowError(f"cannot write Parquet ({str(error)[:200]}); write CSV or JSON Lines") from None
        with made.open("rb") as content:
            shutil.copyfileobj(content, file)
