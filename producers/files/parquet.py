"""Parquet, which DuckDB turns into JSON Lines. A row's number, from 1, stands for its line."""

import glob
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import duckdb

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_MESSAGE_BYTES
from priorflow.producers.files.opening import BLOCK_BYTES, PATIENCE_BYTES, is_pipe, name_of

MEMORY_LIMIT = "512MB"
CONFIGURATION: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
    "memory_limit": MEMORY_LIMIT,
    "temp_directory": "",
}
_FILE = "read_parquet(?, hive_partitioning = false)"
_TOO_LONG = MAX_MESSAGE_BYTES + 1  # of an over-long row, just enough is fetched for it to be refused


def parquet_as_json(path: Path, content: Iterable[bytes]) -> Iterator[bytes]:
    name = name_of(path)
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=CONFIGURATION) as database:
        if not _lies_open(path):  # Parquet's index is at its end, so it cannot be read as it comes
            path = Path(folder, "piped.parquet")
            with path.open("wb") as copy:
                copy.writelines(content)
        try:
            pattern = [glob.escape(str(path.resolve()))]
            described = database.execute(f"DESCRIBE FROM {_FILE}", pattern).fetchall()
            columns = ", ".join(_plain(column, kind) for column, kind, *_ in described)
            as_json = f"encode(left(to_json(_row)::VARCHAR, {_TOO_LONG}))"
            lines = database.execute(f"SELECT {as_json} FROM (SELECT {columns} FROM {_FILE}) _row", pattern)
            block = bytearray()
            while fetched := lines.fetchmany(PATIENCE_BYTES // MAX_MESSAGE_BYTES):
                block += b"".join(line + b"\n" for (line,) in fetched)
                if len(block) >= BLOCK_BYTES:
                    yield block.take_bytes()
            yield block.take_bytes()
        except duckdb.OutOfMemoryException:
            raise PriorflowError(f"{name} needs over {MEMORY_LIMIT} to read; write smaller row groups") from None
        except (duckdb.Error, UnicodeDecodeError) as error:
            cause = str(error).partition("\n")[0][:300]
            raise PriorflowError(f"{name} cannot be read as Parquet ({cause}); copy it again") from None


def _lies_open(path: Path) -> bool:
    if is_pipe(path):
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _plain(name: str, kind: str) -> str:
    column = '"' + name.replace('"', '""') + '"'
    if kind == "FLOAT":  # by way of its digits, so that a single-precision 0.1 stays 0.1
        return f"{column}::VARCHAR::DOUBLE AS {column}"
    return f"left({column}, {_TOO_LONG}) AS {column}" if kind == "VARCHAR" else column
