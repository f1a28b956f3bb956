"""Db2's types, and the bytes that a row holds for a value.

Values are int, float, bool, Decimal, bytes or str. Dates and times are str too, as `2027-01-02`, `24:00:00`
and `2027-01-02 03:04:05.678`, since Python has neither hour 24 nor twelve digits of a second.
"""

import re
import struct
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any, Literal

ByteOrder = Literal["little", "big"]
UTF8, UTF16 = 1208, 1200
_CODECS = {UTF8: "utf-8", UTF16: "utf-16-be", 819: "latin-1", 1252: "cp1252", 943: "cp932"}
_NUMBERS = {"SMALLINT": "h", "INTEGER": "i", "BIGINT": "q", "REAL": "f", "DOUBLE": "d", "BOOLEAN": "?"}
_WIDE = Context(prec=80)


def pack(order: ByteOrder, layout: str, *fields: Any) -> bytes:
    return struct.pack(("<" if order == "little" else ">") + layout, *fields)


@dataclass(frozen=True)
class Type:
    """TYPENAME, LENGTH, SCALE and CODEPAGE of SYSCAT.COLUMNS."""

    name: str
    length: int
    scale: int = 0
    code_page: int = 0

    @property
    def is_lob(self) -> bool:
        return self.name.endswith("LOB")

    @property
    def is_long(self) -> bool:
        return self.name.startswith("LONG")

    @property
    def is_varying(self) -> bool:
        return self.name.startswith("VAR") or self.is_lob or self.is_long or self.name == "XML"

    @property
    def is_binary(self) -> bool:
        return not self.code_page and any(word in self.name for word in ("CHAR", "BINARY", "BLOB"))

    @property
    def width(self) -> int:
        """In the fixed section of a standard row."""
        if self.is_varying:
            return 4
        return {"DECIMAL": self.length // 2 + 1, "GRAPHIC": 2 * self.length}.get(self.name, self.length)

    @property
    def system_default(self) -> Any:
        """What COMPRESS SYSTEM DEFAULT leaves out of a row. None where it does not apply."""
        if self.name in ("CHARACTER", "GRAPHIC") and self.code_page:
            return " " * self.length
        return 0 if self.name in ("SMALLINT", "INTEGER", "BIGINT", "REAL", "DOUBLE", "DECIMAL") else None

    def padded(self, value: Any) -> Any:
        """The value as a column of this type keeps it."""
        if value is None or self.name not in ("CHARACTER", "GRAPHIC", "BINARY"):
            return value
        if isinstance(value, bytes):
            return value.ljust(self.length, b"\0" if self.name == "BINARY" else b" ")
        missing = self.width - len(self.encode(value))
        return value + " " * (missing // 2 if self.name == "GRAPHIC" else missing)

    def encode(self, value: Any, order: ByteOrder = "little") -> bytes:
        """Of a LOB or XML column, the content. Bytes are stored as they are, whatever the type."""
        if isinstance(value, bytes):
            return value
        if self.name in _NUMBERS:
            return pack(order, _NUMBERS[self.name], value)
        if self.name == "DECIMAL":
            digits = f"{abs(int(Decimal(value).scaleb(self.scale, _WIDE))):0{2 * self.width - 1}}"
            return bytes.fromhex(digits + ("d" if value < 0 else "c"))
        if self.name == "DECFLOAT":
            return _densely_packed(value, self.length).to_bytes(self.length, order)
        if self.name in ("DATE", "TIME", "TIMESTAMP"):
            return bytes.fromhex(re.sub(r"\D", "", value).ljust(2 * self.width, "0"))
        return str(value).encode(_CODECS[self.code_page or UTF8])

    def literal(self, value: Any) -> str:
        """As the catalog shows a default."""
        if isinstance(value, bytes):
            return f"{'BX' if 'BINARY' in self.name else 'X'}'{value.hex().upper()}'"
        if not isinstance(value, str):
            return str(value).upper()
        if self.name in ("TIME", "TIMESTAMP"):
            value = value.replace(" ", "-").replace(":", ".")
        return "'{}'".format(value.replace("'", "''"))


def _declet(number: int) -> int:
    """Three digits in ten bits, by the table of IEEE 754."""
    high, middle, low = number // 100, number // 10 % 10, number % 10
    first, second, last = {
        (False, False, False): (high >> 1, middle >> 1, low >> 1),
        (False, False, True): (high >> 1, middle >> 1, 0b100),
        (False, True, False): (high >> 1, low >> 1, 0b101),
        (True, False, False): (low >> 1, middle >> 1, 0b110),
        (True, True, False): (low >> 1, 0b00, 0b111),
        (True, False, True): (middle >> 1, 0b01, 0b111),
        (False, True, True): (high >> 1, 0b10, 0b111),
        (True, True, True): (0b00, 0b11, 0b111),
    }[high > 7, middle > 7, low > 7]
    return first << 8 | (high & 1) << 7 | second << 5 | (middle & 1) << 4 | last << 1 | low & 1


def _densely_packed(value: Decimal, size: int) -> int:
    declets, exponent_bits, bias = (5, 8, 398) if size == 8 else (11, 12, 6176)
    sign, digits, exponent = value.as_tuple()
    if isinstance(exponent, str):
        return (sign << 6 | {"F": 0b111100, "n": 0b111110, "N": 0b111111}[exponent]) << 8 * size - 7
    first, rest = divmod(int("".join(map(str, digits))), 1000**declets)
    top, tail = divmod(exponent + bias, 1 << exponent_bits)
    bits = sign << 5 | (top << 3 | first if first < 8 else 0b11000 | top << 1 | first & 1)
    bits = bits << exponent_bits | tail
    for place in reversed(range(declets)):
        bits = bits << 10 | _declet(rest // 1000**place % 1000)
    return int(bits)


SMALLINT, INTEGER, BIGINT = Type("SMALLINT", 2), Type("INTEGER", 4), Type("BIGINT", 8)
REAL, DOUBLE, BOOLEAN = Type("REAL", 4), Type("DOUBLE", 8), Type("BOOLEAN", 1)
DECFLOAT16, DECFLOAT34 = Type("DECFLOAT", 8), Type("DECFLOAT", 16)
DATE, TIME, XML = Type("DATE", 4), Type("TIME", 3), Type("XML", 0)
CLOB, BLOB, DBCLOB = Type("CLOB", 1 << 20, 0, UTF8), Type("BLOB", 1 << 20), Type("DBCLOB", 1 << 20, 0, UTF16)
LONG_VARCHAR = Type("LONG VARCHAR", 32700, 0, UTF8)


def decimal(precision: int, scale: int = 0) -> Type:
    return Type("DECIMAL", precision, scale)


def timestamp(digits: int = 6) -> Type:
    return Type("TIMESTAMP", 7 + (digits + 1) // 2, digits)


def char(length: int, code_page: int = UTF8) -> Type:
    """Code page 0 is FOR BIT DATA."""
    return Type("CHARACTER", length, 0, code_page)


def varchar(length: int, code_page: int = UTF8) -> Type:
    return Type("VARCHAR", length, 0, code_page)


def graphic(length: int) -> Type:
    return Type("GRAPHIC", length, 0, UTF16)


def vargraphic(length: int) -> Type:
    return Type("VARGRAPHIC", length, 0, UTF16)


def binary(length: int) -> Type:
    return Type("BINARY", length)


def varbinary(length: int) -> Type:
    return Type("VARBINARY", length)
