"""A redo thread: its log buffer, its online logs and its archive."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any

from tests.system.support.oracle.framing import (
    HAS_CHANGES,
    RECORD_HEADER,
    TO_SKIP,
    Format,
    Identity,
    LogHeader,
    Lwn,
    Record,
    Vector,
    file_block,
    unused_log_block,
)

type Facts = dict[str, Any]  # a row of a view, by Oracle's names for its columns


@dataclass
class Clock:
    """What the threads share. No later commit has an SCN as low as `scn`."""

    scn: int
    time: datetime  # UTC
    host_offset: timedelta
    sub_scn: int = 0
    writer: int | None = None  # the thread that may write more at this SCN

    def tick(self) -> int:
        self.scn, self.sub_scn, self.writer = self.scn + 1, 0, None
        return self.scn


@dataclass(frozen=True)
class Storage:
    directory: Path
    form: Format
    identity: Identity
    groups: int
    members: int
    log_blocks: int
    is_untidy: bool


@dataclass
class Group:
    number: int
    members: list[Path]
    log: LogHeader | None = None
    is_archived: bool = True


@dataclass
class Archived:
    path: Path
    log: LogHeader


@dataclass
class Thread:
    number: int
    storage: Storage
    clock: Clock
    pick: Random
    archives_at_switch: bool = True  # otherwise a log waits for `archive`, or until its group is needed
    is_open: bool = True
    is_enabled: bool = True
    record_bytes: int = 0  # of all that it has logged
    groups: list[Group] = field(default_factory=list)
    archived: list[Archived] = field(default_factory=list)

    def __post_init__(self) -> None:
        storage, form = self.storage, self.storage.form
        self.archive_folder = storage.directory / "archive" / f"thread{self.number}"
        self.archive_folder.mkdir(parents=True)
        (storage.directory / "online").mkdir(exist_ok=True)
        for number in range(10 * self.number + 1, 10 * self.number + 1 + storage.groups):
            paths = [storage.directory / "online" / f"redo{number}{m}.log" for m in "ab"[: storage.members]]
            for path in paths:
                with path.open("wb") as file:
                    file.write(file_block(form, storage.log_blocks) + unused_log_block(form))
                    file.truncate(storage.log_blocks * form.block_size)
            self.groups.append(Group(number, paths))
        self._buffer: list[Record] = []
        self._buffered_bytes = 0
        self._write_time = self.clock.time
        self._start_log(100 * self.number + 1, self.clock.tick())
        self.last_write = (self.log.sequence, 1, self.log.first_scn)  # sequence, last block, SCN

    def next_write_time(self) -> datetime:
        """In UTC."""
        return self._write_time if self._buffer else self.clock.time

    def add(self, vectors: list[Vector], container_uid: int = 0, scn: int | None = None) -> int:
        """Puts a record into the log buffer, and returns its SCN."""
        assert self.is_open
        clock, form, chance = self.clock, self.storage.form, self.pick.random()
        if self._buffered_bytes > min(self.storage.log_blocks * form.block_size // 8, 1 << 20) and not scn:
            self.flush()
        self._write_time = self.next_write_time()
        if scn is None and (clock.writer != self.number or chance < 0.3 or clock.sub_scn > 60_000):
            clock.tick()
            clock.writer = self.number
        if chance < 0.8 or not clock.sub_scn:
            clock.sub_scn += 1
        body = b"".join(vector.packed(form) for vector in vectors)
        self._buffer.append(Record(scn or clock.scn, 1 if scn else clock.sub_scn, body, container_uid))
        self._buffered_bytes += RECORD_HEADER + len(body)
        self.record_bytes += RECORD_HEADER + len(body)
        return scn or clock.scn

    def add_record(self, record: Record) -> None:
        """One that was made elsewhere, with an SCN that the clock has not passed."""
        self._buffer.append(record)
        self.clock.scn, self.clock.writer = max(self.clock.scn, record.scn), None

    def heartbeat(self) -> None:
        """A log write that changes nothing."""
        self._write_time = self.next_write_time()
        self._buffer.append(self._to_skip(self.clock.tick()))
        self.flush()

    def flush(self) -> None:
        """Writes the log buffer as one LWN, to the next log if this one is full."""
        if not self._buffer:
            return
        form = self.storage.form
        scn = min(record.scn for record in self._buffer)
        lwn = Lwn(self._parts(scn), scn, self.clock.tick(), self._write_time + self.clock.host_offset)
        self._buffer, self._buffered_bytes = [], 0
        self.clock.time += timedelta(seconds=1)
        size = sum(lwn.sizes(form))
        assert 2 + size <= self.storage.log_blocks, "the logs are too small for this write"
        if self.next_block + size > self.storage.log_blocks:
            self._finish_log(scn)
            self._start_log(self.log.sequence + 1, scn)
        self.write_blocks(self.next_block, b"".join(lwn.blocks(form, self.log.sequence, self.next_block)))
        self.next_block += size
        self.last_write = (self.log.sequence, self.next_block - 1, lwn.next_scn - 1)

    def switch(self) -> None:
        self.flush()
        self._finish_log(self.clock.tick())
        self._start_log(self.log.sequence + 1, self.clock.scn)

    def archive(self) -> None:
        """Copies each finished log that has no copy yet. A copy appears whole."""
        form = self.storage.form
        waiting = [(g, g.log) for g in self.groups if g.log and g.log.blocks and not g.is_archived]
        for group, log in sorted(waiting, key=lambda each: each[1].sequence):
            with group.members[0].open("rb") as file:
                file.seek(form.block_size)
                data = file_block(form, log.blocks) + file.read((log.blocks - 1) * form.block_size)
            partial = self.storage.directory / "partial"
            partial.write_bytes(data)
            name = f"{self.number}_{log.sequence}_{self.storage.identity.resetlogs}.arc"
            self.archived.append(Archived(partial.rename(self.archive_folder / name), log))
            group.is_archived = True

    def overwrite(self) -> None:
        """Goes round all groups, so that what has been written is left only in the archive."""
        for _ in self.groups:
            self.switch()
            self.heartbeat()

    def close(self, *, disable: bool = False) -> None:
        """Its log stays current. A disabled thread's is finished, and its SCNs will have a gap."""
        self.flush()
        self.is_open = False
        if disable:
            self.is_enabled = False
            self._finish_log(self.clock.tick())

    def reopen(self) -> None:
        if self.is_enabled:
            self.switch()
        else:
            self._start_log(self.log.sequence + 1, self.clock.tick())
        self.is_open = self.is_enabled = True

    def write_blocks(self, first_block: int, data: bytes) -> None:
        """To each member of the current group. A test may replace it, to tear or delay a write."""
        for path in self.current.members:
            with path.open("r+b") as file:
                file.seek(first_block * self.storage.form.block_size)
                file.write(data)

    def _to_skip(self, scn: int) -> Record:
        return Record(scn, 1, self.storage.form.junk(4 * self.pick.randrange(10, 40)), 1, TO_SKIP)

    def _parts(self, scn: int) -> list[list[Record]]:
        """Strands of the buffer follow one another. Records that only their place orders share a strand."""
        if not self.storage.is_untidy:
            return [self._buffer]
        strands: list[list[Record]] = [[] for _ in range(self.pick.choice((1, 1, 2, 3)))]
        homes: dict[tuple[int, int], list[Record]] = {}
        for record in self._buffer:
            strand = homes.setdefault((record.scn, record.sub_scn), self.pick.choice(strands))
            if record.flags & HAS_CHANGES and self.pick.random() < 0.05:
                strand.append(self._to_skip(scn))
            strand.append(record)
        parts = [strand for strand in strands if strand]
        return parts if self.pick.random() < 0.5 else [[record for part in parts for record in part]]

    def _start_log(self, sequence: int, scn: int) -> None:
        self.current = self.groups[sequence % len(self.groups)]
        if not self.current.is_archived:
            self.archive()
        self.log = LogHeader(self.number, sequence, scn, self.clock.time + self.clock.host_offset)
        self.current.log, self.current.is_archived, self.next_block = self.log, False, 2
        self.write_blocks(1, self.log.block(self.storage.form, self.storage.identity))

    def _finish_log(self, scn: int) -> None:
        self.log.next_scn, self.log.blocks = scn, self.next_block
        self.log.next_time = self.clock.time + self.clock.host_offset
        self.write_blocks(1, self.log.block(self.storage.form, self.storage.identity))
        if self.archives_at_switch:
            self.archive()

    def v_thread(self) -> Facts:
        sequence, block, scn = self.last_write
        return {
            "THREAD#": self.number,
            "STATUS": "OPEN" if self.is_open else "CLOSED",
            "ENABLED": "PUBLIC" if self.is_enabled else "DISABLED",
            "SEQUENCE#": self.log.sequence,
            "CURRENT_GROUP#": self.current.number,
            "LAST_REDO_SEQUENCE#": sequence,
            "LAST_REDO_BLOCK": block,
            "LAST_REDO_CHANGE#": scn,
        }

    def v_log(self) -> list[Facts]:
        return [
            {
                "GROUP#": group.number,
                "THREAD#": self.number,
                "SEQUENCE#": group.log.sequence if group.log else 0,
                "BYTES": self.storage.log_blocks * self.storage.form.block_size,
                "BLOCKSIZE": self.storage.form.block_size,
                "MEMBERS": len(group.members),
                "ARCHIVED": "YES" if group.is_archived else "NO",
                "STATUS": "UNUSED" if not group.log else "INACTIVE" if group.log.blocks else "CURRENT",
                "FIRST_CHANGE#": group.log.first_scn if group.log else 0,
                "NEXT_CHANGE#": (group.log.next_scn or 2**64 - 1) if group.log else 0,
            }
            for group in self.groups
        ]

    def v_logfile(self) -> list[Facts]:
        return [
            {"GROUP#": group.number, "MEMBER": str(path), "TYPE": "ONLINE", "STATUS": None}
            for group in self.groups
            for path in group.members
        ]

    def v_archived_log(self) -> list[Facts]:
        """A copy that a test has removed shows as deleted."""
        return [
            {
                "NAME": str(copy.path) if copy.path.exists() else None,
                "THREAD#": self.number,
                "SEQUENCE#": copy.log.sequence,
                "FIRST_CHANGE#": copy.log.first_scn,
                "NEXT_CHANGE#": copy.log.next_scn,
                "BLOCKS": copy.log.blocks - 1,
                "BLOCK_SIZE": self.storage.form.block_size,
                "RESETLOGS_ID": self.storage.identity.resetlogs,
                "STANDBY_DEST": "NO",
                "DELETED": "NO" if copy.path.exists() else "YES",
                "STATUS": "A" if copy.path.exists() else "D",
            }
            for copy in self.archived
        ]
