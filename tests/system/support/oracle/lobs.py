"""LOB locators, and the records that carry what does not fit into a row."""

import struct
from itertools import batched
from random import Random

from tests.system.support.oracle.journal import Journal
from tests.system.support.oracle.tables import Column, Segment

MOST_INLINE = 3964
_SECURE_BLOCK, _BASIC_PAGE, _PAGES_IN_A_LOCATOR = 8060, 8132, 12


def _locator(lob_id: bytes, flags: int, rest: bytes) -> bytes:
    return (
        bytes.fromhex("0054 0001 020c 8080 0002") + lob_id + struct.pack(">HH", 4 + len(rest), flags) + rest
    )


def _secure(lob_id: bytes, size: int, flags: int, kind: int, rest: bytes) -> bytes:
    width = max(1, (size.bit_length() + 7) // 8)
    body = bytes([kind | width - 1, 0]) + size.to_bytes(width) + b"\x01" + rest
    return _locator(lob_id, flags, len(body).to_bytes(2) + body)


def inline(column: Column, lob_id: bytes, content: bytes) -> bytes:
    if column.is_basic_file:
        return _locator(lob_id, 0x0900, struct.pack(">IH6x", 0, len(content)) + content)
    return _secure(lob_id, len(content), 0x4890, 0, content)


def written(
    journal: Journal, segment: Segment, column: Column, content: bytes, pick: Random, *, has_markers: bool
) -> bytes:
    """Logs what lies outside the row, and returns the locator."""
    lob_id = b"\0\0\0\x01" + pick.randbytes(6)
    if len(content) <= MOST_INLINE:
        return inline(column, lob_id, content)
    owner, home = (segment.object, column.position), segment.lobs[column.id]
    opening, closing = journal.vectors.lob_write(lob_id, owner, len(content))
    if has_markers:
        journal.write(opening)
    if column.is_basic_file:
        locator = _write_pages(journal, home, lob_id, content)
    else:
        locator = _write_blocks(journal, home, lob_id, owner, content, pick)
    if has_markers:
        journal.write(closing)
    return locator


def _write_pages(journal: Journal, home: Segment, lob_id: bytes, content: bytes) -> bytes:
    """Only the LOB's index, which is not written, knows the pages past those of the locator."""
    dbas = []
    for page, data in enumerate(batched(content, _BASIC_PAGE)):
        dbas.append(home.whole_block())
        journal.write(journal.vectors.lob_page(home, dbas[-1], lob_id, page, bytes(data)))
    listed = b"".join(dba.to_bytes(4) for dba in dbas[:_PAGES_IN_A_LOCATOR])
    return _locator(lob_id, 0x0500, struct.pack(">IH6x", *divmod(len(content), _BASIC_PAGE)) + listed)


def _write_blocks(
    journal: Journal, home: Segment, lob_id: bytes, owner: tuple[int, int], content: bytes, pick: Random
) -> bytes:
    """The extents lie, and are written, against the order of their content."""
    blocks = [content[at : at + _SECURE_BLOCK] for at in range(0, len(content), _SECURE_BLOCK)]
    extents: list[bytes] = []
    for extent in reversed(list(batched(blocks, max(2, len(blocks) // 3)))):
        dbas = [home.whole_block() for _ in extent]
        for dba, data in zip(dbas, extent, strict=True):
            journal.write(journal.vectors.lob_block(home, dba, lob_id, owner, data))
        is_wide = len(dbas) > 255 or pick.random() < 0.3
        extents.insert(
            0, struct.pack(">BIH" if is_wide else ">BIB", 0x21 if is_wide else 1, dbas[0], len(dbas))
        )
    return _secure(lob_id, len(content), 0x4090, 0x20, bytes([len(extents) - 1]) + b"".join(extents))
