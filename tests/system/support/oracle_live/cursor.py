"""A result, and its conversion to the external types that the client has defined."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tests.system.support.oracle import values
from tests.system.support.oracle.values import AL16UTF16, CHARSETS, Type
from tests.system.support.stand_in.wire import Fields

UIN = 68
UTF16ID = 1000
TEXT = values.varchar2(4000)


@dataclass(frozen=True)
class Result:
    """Each value is as stored, and a LOB is its content."""

    types: Sequence[Type] | None = None  # None if there are no rows
    rows: Iterable[Sequence[bytes | None]] = ()


def texts(rows: Sequence[Sequence[Any]], charset: int) -> Result:
    """Whole numbers are text too, as they are when they are fetched as such."""
    encoded = [[values.stored(TEXT, v if v is None else str(v), charset) for v in row] for row in rows]
    return Result([TEXT] * len(rows[0]) if rows else None, encoded)


def codec(charset: int) -> str:
    return f"utf-16-{sys.byteorder[0]}e" if charset == UTF16ID else CHARSETS[charset][1]


def _converted(data: bytes, stored_in: int, wanted: int) -> bytes:
    if stored_in == wanted:
        return data
    return data.decode(codec(stored_in), "surrogatepass" if wanted == UTF16ID else "replace").encode(
        codec(wanted), "surrogatepass" if wanted == UTF16ID else "replace"
    )


class Cursor:
    def __init__(self, result: Result, database_charset: int, client_charsets: tuple[int, int]) -> None:
        self._types, self._rows = result.types, iter(result.rows)
        self._stored_in = (database_charset, AL16UTF16)
        self._wanted = client_charsets
        self._lobs: list[tuple[Type, bytes]] = []

    def fetch(self, count: int, defines: Sequence[tuple[int, ...]]) -> Fields:
        """A define is its external type, its character set form, and whether it is dynamic."""
        assert self._types is None or len(defines) == len(self._types), "each column is defined"
        self._lobs = []
        return [
            None if value is None else self._external(value, of, *define)
            for row in islice(self._rows, count)
            for value, of, define in zip(row, self._types, defines, strict=True)
        ]

    def lob(self, locator: int, charset: int, form: int) -> bytes:
        of, content = self._lobs[locator]
        if not of.charset_form:
            return content
        assert form == of.charset_form, "a LOB is read in its own character set form"
        is_utf16 = form == 2 or len(values.stored(values.CLOB, "a", self._stored_in[0])) == 2
        return _converted(content, AL16UTF16 if is_utf16 else self._stored_in[0], charset)

    def _external(self, value: bytes, of: Type, external: int, form: int, is_dynamic: int) -> bytes:
        assert form == (of.charset_form or 1), "a column is defined in its own character set form"
        assert is_dynamic or not of.is_long, "a LONG can be longer than any buffer"
        match of.id, external:
            case (1 | 96 | 8, 1):
                return _converted(value, self._stored_in[form - 1], self._wanted[form - 1])
            case (2, 6):
                return bytes([len(value)]) + value
            case (12, 12) | (23 | 24, 23):
                return value
            case (113, 23) if is_dynamic:
                return value
            case (112, 112) | (113, 113):
                self._lobs.append((of, value))
                return str(len(self._lobs) - 1).encode()
        raise AssertionError(f"the type {of.id} is not known to be fetched whole as {external}")
