"""One transaction's records: each change with its undo, and the records that roll changes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from tests.system.support.oracle import vectors
from tests.system.support.oracle.framing import ENCRYPTED, Vector
from tests.system.support.oracle.pieces import FIRST, LAST, NO_CHANGE, Step
from tests.system.support.oracle.tables import Address, Segment
from tests.system.support.oracle.threads import Thread
from tests.system.support.oracle.vectors import UndoPlace, Vectors, Xid

_UNDO_BLOCK_BYTES = 8000


@dataclass(frozen=True, slots=True)
class _Undo:
    kind: tuple[int, int]
    of: Segment
    place: UndoPlace
    reverse: Vector | None  # None where no block was changed


class Journal:
    def __init__(self, thread: Thread, xid: Xid, container: tuple[int, int], pick: Random) -> None:
        """`container` is its id and its UID."""
        self.thread = thread
        self.form = thread.storage.form
        self.vectors = Vectors(self.form, xid, container[0])
        self.start_scn: int | None = None
        self.undos: list[_Undo] = []
        self._uid, self._pick = container[1], pick
        self._place = UndoPlace(3 << 22 | pick.randrange(1000, 1 << 21), pick.randrange(30), 0)
        self._undo_bytes = 0

    def write(self, *changes: Vector) -> None:
        """A record that has no undo."""
        self.begin()
        self.thread.add(list(changes), self._uid)

    def begin(self) -> None:
        if self.start_scn is None:
            self._write_undo(vectors.BARE_BEGIN, Segment(0, 0), [], [])

    def row_change(
        self,
        of: Segment,
        statement: int | None,
        steps: Sequence[Step],
        row: Address | None,
        *,
        splits_undo: bool = False,
        is_encrypted: bool = False,
    ) -> None:
        """Without a `statement` there is no supplemental data."""
        for index, step in enumerate(steps):
            flags = step.flags | (FIRST if index == 0 else 0) | (LAST if index == len(steps) - 1 else 0)
            fields = vectors.as_undo(step.undo)
            if statement:
                fields += vectors.supplemental(self.form, statement, flags, step, row)
            redo = self.vectors.row(step.redo, of, step.redo.fields)
            whole = [self.vectors.block_data, *fields]
            head, flags = whole, 0
            if splits_undo or sum(map(len, whole)) > _UNDO_BLOCK_BYTES:
                head, flags = self._write_all_but_head(of, whole)
            place = self._write_undo(vectors.ROW, of, head, [redo], flags, is_encrypted=is_encrypted)
            reverse = None if step.undo.code == NO_CHANGE else self.vectors.row(step.undo, of, fields)
            self.undos.append(_Undo(vectors.ROW, of, place, reverse))

    def index_change(self, index: Segment, entry: bytes, *, is_insert: bool) -> None:
        fields = [self.vectors.block_data, self.form.junk(20), entry]
        place = self._write_undo(
            vectors.INDEX, index, fields, [self.vectors.index(index, entry, is_insert=is_insert)]
        )
        self.undos.append(
            _Undo(vectors.INDEX, index, place, self.vectors.index(index, entry, is_insert=not is_insert))
        )

    def roll_back_to(self, undos: int) -> None:
        while len(self.undos) > undos:
            undo = self.undos.pop()
            applied = self.vectors.undo_applied(undo.kind, undo.of, undo.place)
            self.write(*([undo.reverse] if undo.reverse else []), applied)
            self._place = UndoPlace(undo.place.dba, undo.place.index - 1, 0)
            self._undo_bytes = 1 if undo.place.previous else _UNDO_BLOCK_BYTES

    def end(self, scn: int, *, is_rollback: bool) -> None:
        thread = self.thread
        thread.add([self.vectors.end(thread.next_write_time(), is_rollback=is_rollback)], self._uid, scn)

    def _write_all_but_head(self, of: Segment, fields: list[bytes]) -> tuple[list[bytes], int]:
        """Of an undo in fragments. Returns the fields and the flags of the head."""
        self.begin()
        rest, goes_on, role = list(fields), 0, vectors.UNDO_TAIL
        for _ in range(self._pick.choice((1, 1, 2, 3))):
            if len(rest) < 3:
                break
            cut = self._pick.randrange(2, len(rest))
            rest, fragment = rest[:cut], rest[cut:]
            is_inside = len(fragment[0]) > 1 and self._pick.random() < 0.5
            if is_inside:
                middle = self._pick.randrange(1, len(fragment[0]))
                rest.append(fragment[0][:middle])
                fragment[0] = fragment[0][middle:]
            self._write_undo(vectors.ROW, of, fragment, [], role | goes_on)
            self._undo_bytes = _UNDO_BLOCK_BYTES
            goes_on, role = vectors.UNDO_FIELD_GOES_ON * is_inside, vectors.UNDO_MIDDLE
        return rest, 0 if role == vectors.UNDO_TAIL else vectors.UNDO_HEAD | goes_on

    def _write_undo(
        self,
        kind: tuple[int, int],
        of: Segment,
        fields: list[bytes],
        changes: list[Vector],
        flags: int = 0,
        *,
        is_encrypted: bool = False,
    ) -> UndoPlace:
        before, after, last = [], [], self._place
        size = 60 + sum(map(len, fields))
        self._place = UndoPlace(last.dba, last.index + 1, last.index)
        if self.start_scn is None:
            before, after = [self.vectors.begin()], [self.vectors.login("APP")]
            flags |= vectors.UNDO_BEGINS
            self._place = UndoPlace(last.dba, last.index + 1, 0)
        elif self._undo_bytes + size > _UNDO_BLOCK_BYTES:
            before = [self.vectors.begin(is_link=True)]
            self._place, self._undo_bytes = UndoPlace(last.dba + 1, 1, 0), 0
        if self._place.index > 200:
            self._undo_bytes = _UNDO_BLOCK_BYTES
        self._undo_bytes += size
        pair = [self.vectors.undo(kind, of, self._place, flags, fields), *changes]
        for vector in pair if is_encrypted else ():
            vector.type |= ENCRYPTED
            vector.fields = [self._pick.randbytes(len(field)) for field in vector.fields]
        scn = self.thread.add([*before, *pair, *after], self._uid)
        self.start_scn = self.start_scn or scn
        return self._place
