"""Row images: standard, value-compressed, and the pointer to an overflow row."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from tests.system.support.db2.tables import Column
from tests.system.support.db2.values import ByteOrder, pack

_FLAGGED = 0x8000


def _cell(column: Column, value: Any, order: ByteOrder) -> bytes:
    data = column.type.encode(value, order)
    if column.type.is_lob:
        return b"\x69\0\0\0" + data if data else b"\x80"
    return data


def _with_header(order: ByteOrder, outer: int, inner: int, count: int, data: bytes) -> bytes:
    return pack(order, "BxHBxH", outer, 8 + len(data), inner, count) + data


def standard(
    order: ByteOrder, columns: Sequence[Column], values: Sequence[Any], descriptors: dict[int, bytes]
) -> bytes:
    fixed_length = sum(column.type.width + column.is_nullable for column in columns)
    fixed, variable = b"", b""
    for number, (column, value) in enumerate(zip(columns, values, strict=True)):
        if value is None:
            fixed += b"\xee" * column.type.width
        elif column.type.is_varying:
            cell = descriptors.get(number) or _cell(column, value, order)
            flag = _FLAGGED if number in descriptors and column.type.name.startswith("VAR") else 0
            fixed += pack(order, "HH", fixed_length + len(variable) | flag, len(cell))
            variable += cell
        else:
            fixed += _cell(column, value, order)
        fixed += bytes([value is None] * column.is_nullable)
    return _with_header(order, 0, 1, fixed_length, fixed + variable)


def compressed(
    order: ByteOrder,
    columns: Sequence[Column],
    values: Sequence[Any],
    descriptors: dict[int, bytes],
    base: int = 0,
) -> bytes:
    """What the offsets count from is not known, so `base` is added to them."""
    cells, flags = [], []
    for number, (column, value) in enumerate(zip(columns, values, strict=True)):
        if value is None or value == column.type.system_default:
            cells.append(b"\x01" if value is None else b"\x80")
            flags.append(_FLAGGED)
        else:
            cells.append(descriptors.get(number) or _cell(column, value, order))
            flags.append(_FLAGGED if number in descriptors and column.type.name.startswith("VAR") else 0)
    starts = accumulate(map(len, cells), initial=base + 2 * len(cells) + 2)
    offsets = [start | flag for start, flag in zip(starts, [*flags, 0], strict=True)]
    return _with_header(order, 0, 2, len(cells), pack(order, f"{len(offsets)}H", *offsets) + b"".join(cells))


def with_outer_type(image: bytes, outer: int) -> bytes:
    return bytes([outer]) + image[1:]


def pointer(order: ByteOrder, outer: int, rid: int) -> bytes:
    return pack(order, "BxHQ", outer, 12, rid)


def internal(order: ByteOrder) -> bytes:
    """A record that Db2 keeps among a table's rows for itself."""
    return _with_header(order, 0, 0, 0, bytes(range(24)))
