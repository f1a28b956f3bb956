"""Falsifies a lake's data files in ways that leave its metadata true, so that only the rows can tell."""

from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

type Values = Mapping[str, Any]
# The rows that have the first values get the second.
type Edit = tuple[Values, Values]


def _edited(rows: pa.Table, edit: Edit) -> tuple[pa.Table, int]:
    where, values = edit
    tests = (pc.equal(rows[name], pa.scalar(value, rows[name].type)) for name, value in where.items())
    hits = pc.fill_null(reduce(pc.and_, tests), False)
    for name, value in values.items():
        column = pc.if_else(hits, pa.scalar(value, rows[name].type), rows[name])
        rows = rows.set_column(rows.column_names.index(name), rows.field(name), column)
    return rows, pc.sum(hits).as_py() or 0


def overwrite_rows(path: Path, edits: Sequence[Edit]) -> int:
    """Returns how many rows it hit. The file keeps its size and its number of rows."""
    file, written, total = pq.ParquetFile(path), pa.BufferOutputStream(), 0
    if not all({*where, *values} <= set(file.schema_arrow.names) for where, values in edits):
        return 0
    with pq.ParquetWriter(
        written,
        file.schema_arrow,
        compression="zstd",
        use_dictionary=False,
        write_statistics=False,
        store_schema=False,
        store_decimal_as_integer=True,
    ) as writer:
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group)
            for edit in edits:
                rows, hits = _edited(rows, edit)
                total += hits
            writer.write_table(rows)
    if total:
        path.write_bytes(_padded(written.getvalue().to_pybytes(), path.stat().st_size))
    return total


def _padded(content: bytes, size: int) -> bytes:
    """No reader looks between the last row group and the footer."""
    if len(content) > size:
        raise ValueError(f"the edited file takes {len(content)} bytes, and must fit in {size}")
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    return content[:footer] + bytes(size - len(content)) + content[footer:]


def flip_byte(path: Path, column: str) -> None:
    """Inverts one bit in the middle of the column's first chunk."""
    metadata = pq.read_metadata(path)
    chunk = metadata.row_group(0).column(metadata.schema.names.index(column))
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    content = bytearray(path.read_bytes())
    content[start + chunk.total_compressed_size // 2] ^= 1
    path.write_bytes(content)
