"""Parquet, through DuckDB. A row's number, from 1, stands for its line."""

import glob
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_MESSAGE_BYTES
from priorflow.producers.files.opening import PATIENCE_BYTES, is_pipe, name_of
from priorflow.producers.files.reading import BATCH_CELLS, Reading, Rows, Table, check_width

MEMORY_LIMIT = "512MB"
_CONFIGURATION: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
    "memory_limit": MEMORY_LIMIT,
    "temp_directory": "",
}
_FILE = "read_parquet(?, hive_partitioning = false)"
_NATIVE = re.compile(r"BOOLEAN|DOUBLE|\w*INT(EGER)?")
_SMALL = re.compile(rf"{_NATIVE.pattern}|FLOAT|DECIMAL[(\d,)]+|DATE|TIME[\w ]*")


@contextmanager
def parquet_table(path: Path, content: Iterable[bytes], reading: Reading) -> Iterator[Table]:
    name = name_of(path)
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=_CONFIGURATION) as database:
        if not _lies_open(path):  # Parquet's index is at its end, so it cannot be read as it comes
            path = Path(folder, "piped.parquet")
            with path.open("wb") as copy:
                copy.writelines(content)
        try:
            pattern = [glob.escape(str(path.resolve()))]
            described = database.execute(f"DESCRIBE SELECT * FROM {_FILE}", pattern).fetchall()
            check_width(len(described), name)
            rows = database.execute(_query([column[1] for column in described]), pattern)
            yield Table(name, [column[0] for column in described], _batches(rows, reading))
        except duckdb.OutOfMemoryException:
            raise PriorflowError(
                f"{name} needs over {MEMORY_LIMIT} to read; write it with smaller row groups"
            ) from None
        except (duckdb.Error, UnicodeDecodeError) as error:
            cause = str(error).partition("\n")[0][:300]
            raise PriorflowError(f"{name} cannot be read as Parquet ({cause}); copy it again") from None


def _lies_open(path: Path) -> bool:
    if is_pipe(path):
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _query(types: list[str]) -> str:
    """Each row ends with its size, so that an over-long one is refused without being fetched."""
    columns = [f"#{number}" for number in range(1, len(types) + 1)]
    sizes = [f"strlen({c}::VARCHAR)" for c, kind in zip(columns, types, strict=True) if not _SMALL.fullmatch(kind)]
    measured = ", ".join([*map(_plain, columns, types), f"list_sum([{', '.join(['0', *sizes])}])"])
    size = f"#{len(columns) + 1}"
    guarded = ", ".join(f"if({size} > {MAX_MESSAGE_BYTES}, NULL, {column})" for column in columns)
    return f"SELECT {guarded}, {size} FROM (SELECT {measured} FROM {_FILE})"


def _batches(rows: duckdb.DuckDBPyConnection, reading: Reading) -> Iterator[Rows]:
    step = PATIENCE_BYTES // MAX_MESSAGE_BYTES  # rows that are safe to fetch at once
    line, held = 0, 0
    numbers: list[int] = []
    cells: list[Any] = []
    while fetched := rows.fetchmany(step):
        for row in fetched:
            line += 1
            if row[-1] > MAX_MESSAGE_BYTES:
                reading.refuse(line, f"the row has {row[-1]:,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
            else:
                numbers.append(line)
                cells.append(row[:-1])
                held += row[-1]
        if len(cells) * len(fetched[0]) >= BATCH_CELLS or held >= MAX_MESSAGE_BYTES:
            yield Rows(numbers, cells)
            numbers, cells, held = [], [], 0
    if cells:
        yield Rows(numbers, cells)


def _plain(column: str, kind: str) -> str:
    """SQL for the column as a type that JSON has."""
    if kind.startswith(("STRUCT", "MAP")) or kind.endswith("]"):
        return f"to_json({column})::VARCHAR"
    if kind.startswith(("DECIMAL", "FLOAT")):
        return f"{column}::VARCHAR::DOUBLE"  # by way of its digits, so that a single-precision 0.1 stays 0.1
    if kind == "TIMESTAMP WITH TIME ZONE":
        return f"make_timestamp(epoch_us({column}))::VARCHAR"
    return column if _NATIVE.fullmatch(kind) else f"{column}::VARCHAR"
