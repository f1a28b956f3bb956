"""Oracle's types, and the bytes that it stores for a value."""

import struct
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

AL32UTF8, CESU8, AL16UTF16, US7ASCII, LATIN1, WINDOWS1252, GBK = 873, 871, 2000, 1, 31, 178, 852
CHARSETS = {
    AL32UTF8: ("AL32UTF8", "utf-8"),
    CESU8: ("UTF8", "utf-8"),
    AL16UTF16: ("AL16UTF16", "utf-16-be"),
    US7ASCII: ("US7ASCII", "ascii"),
    LATIN1: ("WE8ISO8859P1", "latin-1"),
    WINDOWS1252: ("WE8MSWIN1252", "cp1252"),
    GBK: ("ZHS16GBK", "gbk"),
}


@dataclass(frozen=True)
class Type:
    """As COL$ has it."""

    id: int
    length: int
    precision: int | None = None
    scale: int | None = None
    charset_form: int = 0  # 1 for the database's set, 2 for the national one

    @property
    def is_lob(self) -> bool:
        return self.id in (CLOB.id, BLOB.id, JSON.id)

    @property
    def is_long(self) -> bool:
        return self.id in (LONG.id, LONG_RAW.id)


def number(precision: int | None = None, scale: int = 0) -> Type:
    return Type(2, 22, precision, scale)


def varchar2(length: int, *, national: bool = False) -> Type:
    return Type(1, length, charset_form=1 + national)


def char(length: int, *, national: bool = False) -> Type:
    """Its values must come with their blanks."""
    return Type(96, length, charset_form=1 + national)


def raw(length: int) -> Type:
    return Type(23, length)


def timestamp(digits: int = 6) -> Type:
    return Type(180, 11, None, digits)


# The Python value of each is given at its side.
NUMBER = Type(2, 22)  # int or Decimal
FLOAT = Type(2, 22, 126)
DATE = Type(12, 7)  # datetime
TIMESTAMP_TZ = Type(181, 13, None, 6)  # datetime with an offset
TIMESTAMP_LTZ = Type(231, 11, None, 6)  # the same. The database's zone is UTC
YEAR_TO_MONTH = Type(182, 5, 9, 0)  # months
DAY_TO_SECOND = Type(183, 11, 9, 6)  # timedelta
BINARY_FLOAT = Type(100, 4)
BINARY_DOUBLE = Type(101, 8)
BOOLEAN = Type(252, 1)
LONG = Type(8, 0, charset_form=1)
LONG_RAW = Type(24, 0)
CLOB = Type(112, 4000, charset_form=1)
NCLOB = Type(112, 4000, charset_form=2)
BLOB = Type(113, 4000)
JSON = Type(119, 8200)  # Stored
ROWID = Type(69, 10)  # RowId
UROWID = Type(208, 4000)  # RowId

_DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


@dataclass(frozen=True, order=True, slots=True)
class RowId:
    data_object: int
    dba: int
    slot: int

    def __str__(self) -> str:
        parts = ((self.data_object, 6), (self.dba >> 22, 3), (self.dba & 0x3FFFFF, 6), (self.slot, 3))
        return "".join(_DIGITS[value >> 6 * at & 63] for value, size in parts for at in reversed(range(size)))

    @staticmethod
    def parse(text: str) -> "RowId":
        data_object, file, block, slot = (
            sum(_DIGITS.index(digit) << 6 * at for at, digit in enumerate(reversed(part)))
            for part in (text[:6], text[6:9], text[9:15], text[15:])
        )
        return RowId(data_object, file << 22 | block, slot)


@dataclass(frozen=True)
class Stored:
    """A value of any type, given by its bytes."""

    data: bytes


def stored_number(value: int | Decimal) -> bytes:
    if not value:
        return b"\x80"
    is_negative, digits, exponent = Decimal(value).as_tuple()
    if isinstance(exponent, str):
        return b"\x00" if is_negative else b"\xff\x65"
    text = "".join(map(str, digits)) + "0" * (exponent % 2)
    text = "0" * (len(text) % 2) + text
    weight = len(text) // 2 - 1 + exponent // 2
    pairs = bytes(int(text[at : at + 2]) for at in range(0, len(text), 2)).rstrip(b"\0")
    assert len(pairs) <= 20
    if is_negative:
        return bytes([62 - weight, *(101 - pair for pair in pairs)]) + b"\x66" * (len(pairs) < 20)
    return bytes([193 + weight, *(pair + 1 for pair in pairs)])


def stored_time(time: datetime, nanoseconds: int | None = None) -> bytes:
    century, year = divmod(time.year, 100)
    clock = time.hour + 1, time.minute + 1, time.second + 1
    nanoseconds = nanoseconds or 1000 * time.microsecond
    fraction = nanoseconds.to_bytes(4) if nanoseconds else b""
    return bytes([century + 100, year + 100, time.month, time.day, *clock]) + fraction


def _parts(total: int, *units: int) -> list[int]:
    """Largest first, each with the sign of the whole."""
    parts, rest = [], abs(total)
    for unit in units:
        rest, part = divmod(rest, unit)
        parts.append(part)
    return [part if total > 0 else -part for part in (rest, *reversed(parts))]


def _stored_text(text: str, charset: int, *, is_lob: bool) -> bytes:
    if is_lob and charset in (AL32UTF8, CESU8, GBK):
        charset = AL16UTF16
    if charset == CESU8:
        units = struct.iter_unpack(">H", text.encode("utf-16-be"))
        return "".join(chr(unit) for [unit] in units).encode("utf-8", "surrogatepass")
    return text.encode(CHARSETS[charset][1])


def stored(of: Type, value: Any, charset: int = AL32UTF8) -> bytes | None:
    """For a LOB, its content. `charset` is the database's."""
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, Stored):
        return value.data
    if of.charset_form:
        return _stored_text(value, charset if of.charset_form == 1 else AL16UTF16, is_lob=of.is_lob)
    match of.id:
        case 2:
            return stored_number(value)
        case 12 | 180:
            return stored_time(value)
        case 231:
            return stored_time(value.astimezone(UTC))
        case 181:
            hours, minutes = _parts(value.utcoffset() // timedelta(minutes=1), 60)
            return stored_time(value.astimezone(UTC)).ljust(11, b"\0") + bytes([hours + 20, minutes + 60])
        case 182:
            years, months = _parts(value, 12)
            return struct.pack(">IB", years + 2**31, months + 60)
        case 183:
            days, *clock, micros = _parts(value // timedelta(microseconds=1), 10**6, 60, 60, 24)
            return struct.pack(">I3BI", days + 2**31, *(part + 60 for part in clock), 1000 * micros + 2**31)
        case 100 | 101:
            bits = struct.pack(">f" if of.id == 100 else ">d", value)
            return bytes(~byte & 255 for byte in bits) if bits[0] & 128 else bytes([bits[0] | 128]) + bits[1:]
        case 252:
            return bytes([value])
        case 69:
            return struct.pack(">IIH", value.data_object, value.dba, value.slot)
        case 208:
            return struct.pack(">BIHIH", 1, value.data_object, *divmod(value.dba, 1 << 22), value.slot)
    raise AssertionError(f"{value!r} is no value of {of}")
