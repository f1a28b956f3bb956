"""twincommit.schema.json, kept in step with the parser and with the documentation."""

import copy
import json
import re
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from tests.system.support.command import twincommit
from tests.system.support.instance import Json
from tests.system.support.pipeline import Outcome
from tools.servers import ROOT, free_port

SCHEMA = json.loads((ROOT / "twincommit.schema.json").read_text())
VALIDATOR = Draft7Validator(SCHEMA)
NOWHERE = f"127.0.0.1:{free_port()}"
DATABASE = {"type": "postgres", "url": f"postgresql://{NOWHERE}/shop"}
SOURCES = {
    "sqlserver": {"type": "sqlserver", "files": ["backups/*"]},
    "oracle": {"type": "oracle", "url": f"oracle://cdc@{NOWHERE}/shop"},
    "db2": {"type": "db2", "url": f"db2://cdc@{NOWHERE}/shop"},
    "redo": {"type": "oracle", "files": ["logs/*"], "dictionary": "dictionary.json"},
}
LOCAL = {"type": "local", "root": "lake"}
ADLS = {"type": "adls", "account": "a", "container": "c", "endpoint": f"https://{NOWHERE}"}
TARGETS = {
    "postgres": DATABASE,
    **dict.fromkeys(SOURCES, DATABASE),  # with that source
    "local": LOCAL,
    "adls": ADLS | {"auth": "account_key", "account_key": "a2V5"},
    "catalog": LOCAL | {"format": "iceberg", "catalog": {"type": "rest", "uri": f"http://{NOWHERE}"}},
}
# A target that has the section, the section's path, and its schema.
SECTIONS = [
    ("postgres", "", SCHEMA),
    *(("postgres", f"{name}.", SCHEMA["properties"][name]) for name in ("batch", "snapshot")),
    ("postgres", "source.", SCHEMA["definitions"]["postgres_source"]),
    *((name, "source.", SCHEMA["definitions"][name]) for name in ("sqlserver", "oracle", "db2")),
    *((name, "target.", SCHEMA["definitions"][name]) for name in ("postgres", "local", "adls")),
    ("catalog", "target.catalog.", SCHEMA["definitions"]["catalog"]),
]
each_section = pytest.mark.parametrize(
    ("target", "path", "section"), SECTIONS, ids=[f"{target}-{path}" for target, path, _ in SECTIONS]
)
ABSENT = object()


def configuration(target: str, path: str = "pipeline", value: object = "shop") -> Json:
    source = SOURCES.get(target, DATABASE)
    config = {"pipeline": "shop", "source": dict(source), "target": copy.deepcopy(TARGETS[target])}
    *parents, key = path.split(".")
    section = config
    for parent in parents:
        section = section.setdefault(parent, {})
    section[key] = value
    if value is ABSENT:
        del section[key]
    return config


def parse(directory: Path, config: Json) -> Outcome:
    """With no request to answer, `mcp` reads the configuration and connects to nothing."""
    (directory / "twincommit.yaml").write_text(yaml.safe_dump(config))
    outcome = twincommit(directory, "mcp", variables={"TWO": "2"})
    assert outcome.code in (0, 2), outcome.output
    return outcome


def properties(section: Json) -> Iterator[tuple[str, Json]]:
    for key, schema in section["properties"].items():
        while schema.keys() == {"$ref"}:
            steps, schema = schema["$ref"].split("/")[1:], SCHEMA
            for step in steps:
                schema = schema[step]
        yield key, schema


def test_the_command_prints_the_schema(tmp_path: Path) -> None:
    Draft7Validator.check_schema(SCHEMA)
    outcome = twincommit(tmp_path, "schema")
    outcome.assert_done()
    assert json.loads(outcome.stdout) == SCHEMA


@each_section
def test_both_know_the_same_keys(tmp_path: Path, target: str, path: str, section: Json) -> None:
    config = configuration(target, f"{path}unheard_of", 1)
    assert not VALIDATOR.is_valid(config)
    keys = re.search(r"The keys here are (.*)\.", parse(tmp_path, config).stderr)[1]
    assert set(keys.split(", ")) == section["properties"].keys()
    assert all(schema["description"] for _, schema in properties(section))


@each_section
def test_both_take_the_defaults_and_need_the_required_keys(
    tmp_path: Path, target: str, path: str, section: Json
) -> None:
    for key, schema in properties(section):
        if key in section.get("required", []):
            config = configuration(target, path + key, ABSENT)
            assert not VALIDATOR.is_valid(config)
            parse(tmp_path, config).assert_refused(code=2)
        elif "default" in schema and key != "scope":  # which goes only with a credential
            config = configuration(
                "catalog" if key == "format_version" else target, path + key, schema["default"]
            )
            VALIDATOR.validate(config)
            parse(tmp_path, config).assert_done()


@pytest.mark.parametrize(
    ("target", "section", "path"),
    [
        *(("local", "local", f"target.{key}") for key in ("format", "mode", "compatibility")),
        ("adls", "adls", "target.auth"),
        ("catalog", "local", "target.format_version"),
        ("catalog", "catalog", "target.catalog.type"),
    ],
)
def test_both_offer_the_same_choices(tmp_path: Path, target: str, section: str, path: str) -> None:
    config = configuration(target, path, "unheard_of")
    assert not VALIDATOR.is_valid(config)
    offered = re.search(r"fix: Give (?:one of )?(.*)\.", parse(tmp_path, config).stderr)[1]
    schema = dict(properties(SCHEMA["definitions"][section]))[path.rpartition(".")[2]]
    assert set(re.split(", | or ", offered)) == {str(choice) for choice in schema["anyOf"][0]["enum"]}


@pytest.mark.parametrize(
    ("target", "path", "good", "bad"),
    [
        ("postgres", "pipeline", ["a-B_1", 2024, "p${TWO}"], ["", "my shop", "p" * 41]),
        ("postgres", "source.type", ["PostgreSQL"], ["mysql"]),
        ("postgres", "source.password", [1234, "${TWO}"], [None, ["a"]]),
        ("postgres", "source.tables", ["public.*", ["*", "a.b"]], [[], ["orders"], {"a.b": 1}]),
        ("postgres", "source.exclude", [[]], ["orders"]),
        (
            "postgres",
            "source.columns",
            [None, {"a.b.c": "OMIT", "a.b.d": "numeric(18, 2)", "a.b.e": "long"}],
            [{"a.b": "omit"}, {"a.b.c": "scramble"}],
        ),
        ("postgres", "source.files", [], [["a.bak"]]),
        ("sqlserver", "source.type", ["SQLServer", "mssql"], ["postgres"]),
        ("sqlserver", "source.files", ["a.bak", ["*.bak", "${TWO}/*.trn"]], [[], None, [["a"]], ABSENT]),
        ("sqlserver", "source.url", [], [f"sqlserver://cdc@{NOWHERE}/shop"]),
        ("sqlserver", "source.password", [], ["secret"]),
        ("sqlserver", "source.publication", [], ["mine"]),
        ("oracle", "source.type", ["Oracle"], ["oracle19"]),
        (
            "oracle",
            "source.path_map",
            [None, {"/u01": "/mnt", "+DATA": "/a${TWO}"}],
            ["/mnt", {"/u01": None}],
        ),
        ("oracle", "source.client_library", ["libclntsh.so"], [["a"]]),
        ("oracle", "source.dictionary", [], ["dictionary.json"]),
        ("db2", "source.type", ["DB2"], ["db2luw"]),
        ("db2", "source.url", [f"db2://cdc@{NOWHERE}/shop?timeout=5"], [ABSENT]),
        ("db2", "source.client_library", ["libdb2.so.1"], [["a"]]),
        ("db2", "source.files", [], [["logs/*"]]),
        ("redo", "source.dictionary", ["${TWO}.json"], [ABSENT, ["a"]]),
        ("redo", "source.path_map", [], [{"/u01": "/mnt"}]),
        ("redo", "source.url", [], [f"oracle://cdc@{NOWHERE}/shop"]),
        ("sqlserver", "source", [{"type": "sqlserver", "url": f"sqlserver://cdc@{NOWHERE}/shop"}], []),
        ("postgres", "batch", [None], [5]),
        ("postgres", "batch.max_rows", [1, "50_000", "${TWO}"], [0, -1, 1.5, "50,000"]),
        ("postgres", "batch.flush_interval", ["60 s", "1.5S", "7 days", "${TWO}min"], [200, "soon", "1h30m"]),
        ("postgres", "snapshot.workers", [64], [0, 65]),
        ("postgres", "metrics_addr", ["[::1]:9464", "0.0.0.0:0"], [9464, ":9464", "http://a:1/"]),
        ("postgres", "target.type", ["Postgres"], ["local", "s3"]),
        ("postgres", "target.format", [], ["delta"]),
        ("local", "target.format", ["Delta", "ICEBERG"], ["delta lake"]),
        ("local", "target.target_file_size", [4096, "128MB", "1 GiB", "64Mi"], ["big", "-1MiB", "1TB"]),
        ("catalog", "target.format_version", [3, "3", "${TWO}"], [1]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_both_judge_values_alike(
    tmp_path: Path, target: str, path: str, good: list[object], bad: list[object]
) -> None:
    for values, is_good in ((good, True), (bad, False)):
        for value in values:
            config = configuration(target, path, value)
            by_schema, by_parser = VALIDATOR.is_valid(config), parse(tmp_path, config).code == 0
            assert (by_schema, by_parser) == (is_good, is_good), value


def test_the_examples_in_the_documentation_are_valid() -> None:
    """Most show one section, or part of one, so the required keys that they leave out are filled in."""
    found = 0
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for text in re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
            example = yaml.safe_load(text)
            if not example.keys() & SCHEMA["properties"].keys():  # for Helm or Prometheus
                continue
            least = configuration(example.get("target", {}).get("type", "postgres"))
            if example.get("source", {}).get("type") in SOURCES:
                least["source"] = {}
            sides = {side: least[side] | example.get(side, {}) for side in ("source", "target")}
            assert VALIDATOR.is_valid(least | example | sides), f"{page.name}:\n{text}"
            found += 1
    assert found >= 5
