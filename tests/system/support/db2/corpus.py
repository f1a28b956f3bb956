"""The few bytes that real Db2 servers wrote, with their tables and values."""

import json
import re

from tests.system.support.corpus import corpus_folder
from tests.system.support.db2 import values
from tests.system.support.db2.tables import Column
from tests.system.support.instance import Json

ENTRY, CUT_RECORD, ROW_IMAGES = "luw-11.5.9-insert", "luw-insert-truncated", "luw-9.7-row-images"
_SIZED = {"CHAR": values.char, "VARCHAR": values.varchar, "TIMESTAMP": values.timestamp}


def facts(name: str) -> Json:
    return json.loads((corpus_folder("db2") / f"{name}.json").read_text())


def data(name: str) -> bytes:
    return bytes.fromhex((corpus_folder("db2") / f"{name}.hex").read_text())


def columns(name: str) -> list[Column]:
    def type_of(declared: str) -> values.Type:
        word, *size = re.findall(r"\w+", declared)
        return _SIZED[word](int(size[0])) if word in _SIZED else getattr(values, word)

    return [Column(each["name"], type_of(each["type"]), each["nullable"]) for each in facts(name)["columns"]]
