"""`init`, `--help` and `--version`."""

import json
import os
import pty
import re
import select
import shlex
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.system.support.command import bare_environment, twincommit
from tests.system.support.database import PASSWORD
from tests.system.support.instance import Json
from tests.system.support.lab import Lab
from tests.system.support.pipeline import Outcome, Pipeline
from tests.system.support.tables import ITEM, OTHER
from tests.system.support.waiting import wait_until
from tools.compare import user_tables
from tools.servers import BINARY, ROOT, free_port

SOURCE = "postgresql://cdc@db.invalid/shop"  # init connects to nothing
FILE = "twincommit.yaml"


def init(directory: Path, *options: str, source: str = SOURCE, target: str = "lake") -> Outcome:
    return twincommit(directory, "init", "--source", source, "--target", target, *options)


def written(directory: Path, name: str = FILE) -> Json:
    config = yaml.safe_load((directory / name).read_text())
    jsonschema.validate(config, json.loads((ROOT / "twincommit.schema.json").read_text()))
    return config


def run_once(directory: Path, variables: dict[str, str] | None = None) -> Outcome:
    """The default address may be taken, so this edits its comment into a key, as a user would."""
    text = (directory / FILE).read_text()
    assert "# metrics_addr: 127.0.0.1:9464" in text
    own = text.replace("# metrics_addr: 127.0.0.1:9464", f"metrics_addr: 127.0.0.1:{free_port()}")
    (directory / "own.yaml").write_text(own)
    return twincommit(directory, "run", "--once", "-c", "own.yaml", variables=variables)


def test_its_file_replicates_into_postgres_and_holds_no_password(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + OTHER)
    source, target = (
        side.server.url(side.name, side.create_role("superuser")).replace("@", f":{PASSWORD}@")
        for side in (pipeline.source, pipeline.target)
    )
    outcome = init(pipeline.directory, "--tables", "public.it*", "sales.*", source=source, target=target)
    outcome.assert_done()
    assert PASSWORD not in (pipeline.directory / FILE).read_text() + outcome.output
    assert re.findall(r"\w+_PASSWORD", outcome.stdout) == ["SOURCE_PASSWORD", "TARGET_PASSWORD"]
    assert written(pipeline.directory)["pipeline"] == pipeline.source.name

    run_once(pipeline.directory).assert_refused("SOURCE_PASSWORD", code=2)
    run_once(pipeline.directory, {"SOURCE_PASSWORD": PASSWORD, "TARGET_PASSWORD": PASSWORD}).assert_done()
    assert user_tables(pipeline.target.url) == ["public.item"]
    pipeline.assert_equal(["public.item"])


def test_its_file_replicates_into_a_folder_that_is_not_there_yet(lab: Lab) -> None:
    lake = lab.lake()
    lake.source.execute(ITEM)
    lake.root.rmdir()
    init(lake.directory, source=lake.source.url, target="./lake").assert_done()
    assert written(lake.directory)["target"]["root"] == str(lake.root)
    twincommit(lake.directory, "check").assert_done()
    run_once(lake.directory).assert_done()
    lake.assert_equal()


@pytest.mark.parametrize(
    ("target", "options", "keys"),
    [
        ("/data/lake", ["--format", "Iceberg", "--mode", "append"], {"format": "iceberg", "mode": "append"}),
        ("/data/lake", ["--format", "parquet"], {"type": "local", "mode": "append"}),
        ('/data/é "x": #1', [], {"root": '/data/é "x": #1'}),
        ("/data/${HOME}", [], {"root": "/data/$${HOME}"}),
        (
            "abfss://lake@acme.dfs.core.windows.net/raw/shop/",
            [],
            {"type": "adls", "account": "acme", "container": "lake", "path": "raw/shop/{schema}/{table}"},
        ),
        ("abfss://lake@acme.dfs.core.windows.net", [], {"path": "{schema}/{table}"}),
    ],
)
def test_the_target_is_written_as_given(tmp_path: Path, target: str, options: list[str], keys: Json) -> None:
    init(tmp_path, "-c", "a.yaml", "--pipeline", "007", *options, target=target).assert_done()
    config = written(tmp_path, "a.yaml")
    assert config["pipeline"] == "007"
    assert config["target"].items() >= keys.items()


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("postgres://cdc:hunter2%40@db.invalid:6432/shop", "postgres://cdc@db.invalid:6432/shop"),
        (f"{SOURCE}?password=hunter2&sslmode=require", f"{SOURCE}?sslmode=require"),
        (f"{SOURCE}?sslmode=require&password=hunter2", f"{SOURCE}?sslmode=require"),
        ("host=db.invalid password=hunter2 dbname=shop", "host=db.invalid dbname=shop"),
        ("password='hunter2 x' host=db.invalid", "host=db.invalid"),
        ("host = db.invalid password = hunter2", "host = db.invalid"),
        ("user=cdc password=hunter2", "user=cdc"),
    ],
)
def test_a_password_becomes_a_variable(tmp_path: Path, given: str, kept: str) -> None:
    outcome = init(tmp_path, source=given, target=given)
    outcome.assert_done()
    assert "hunter2" not in (tmp_path / FILE).read_text() + outcome.output
    for side in ("source", "target"):
        keys = written(tmp_path)[side]
        assert (keys["url"].strip(), keys["password"]) == (kept, f"${{{side.upper()}_PASSWORD}}")


@pytest.mark.parametrize("product", ["sqlserver", "oracle", "db2"])
def test_another_server_is_named_by_its_url(tmp_path: Path, product: str) -> None:
    outcome = init(tmp_path, source=f"{product}://cdc:hun/hunter2@hunter2@db.invalid:1433/Shop")
    outcome.assert_done()
    assert not re.search("hunter2|slot|public", (tmp_path / FILE).read_text() + outcome.output)
    assert written(tmp_path)["pipeline"] == "Shop"
    assert written(tmp_path)["source"] == {
        "type": product,
        "url": f"{product}://cdc@db.invalid:1433/Shop",
        "password": "${SOURCE_PASSWORD}",
    }


def test_backups_are_named_by_folders_and_globs(tmp_path: Path) -> None:
    (tmp_path / "full [1]").mkdir()
    places = ["full [1]", "logs/*.trn", "/later/"]
    twincommit(tmp_path, "init", "--source", *places, "--target", "lake").assert_done()
    assert written(tmp_path)["source"] == {
        "type": "sqlserver",
        "files": [rf"{tmp_path}/full \[1]/*", f"{tmp_path}/logs/*.trn", "/later/*"],
    }


@pytest.mark.parametrize(
    ("options", "noun"),
    [
        ("", "--source"),
        (f"--source {SOURCE}", "--target"),
        ("--source mysql://u:hunter2@db.invalid/shop --target lake", "postgresql://"),
        ("--source postgresql://u:hun@hunter2@db.invalid/shop --target lake", "password"),
        (f"--source '{SOURCE}?sslpassword=hunter2' --target lake", "sslpassword"),
        (f"--source {SOURCE} --target s3://key:hunter2@bucket/lake", "abfss://"),
        (f"--source {SOURCE} --target u:hunter2@db.invalid/shop", "postgresql://"),
        ("postgresql://u:hunter2@db.invalid/shop", "not expected"),
        (f"--source '{SOURCE}?pass%77ord=hunter2' --target lake", "password"),
        (f"--source '{SOURCE}?password=a&password=hunter2&user=u' --target lake", "password"),
        ("--source 'host=db.invalid;Database=shop;Password=hunter2' --target lake", "space"),
        ("--source shop --target lake", "sqlserver://"),
        ("--source 'Server=db.invalid;Password=hunter2' --target lake", "sqlserver://"),
        ("--source 'sqlserver://db.invalid/shop?password=hunter2' --target lake", "password"),
        ("--source scott/hunter2@db.invalid:1521/shop --target lake", "oracle://"),
        ("--source scott/hunter2@shop --target lake", "oracle://"),
        ("--source jdbc:oracle:thin:scott/hunter2@//db.invalid/shop --target lake", "oracle://"),
        ("--source oracle://scott/hunter2@db.invalid/shop --target lake", "oracle://"),
        (f"--source {SOURCE} {SOURCE} --target lake", "one"),
        (f"--source {SOURCE} --target {SOURCE} --format delta", "--format"),
        (f"--source {SOURCE} --target lake --format orc", "iceberg"),
        (f"--source {SOURCE} --target lake --format parquet --mode merge", "append"),
        (f"--source {SOURCE} --target lake --pipeline 'my shop'", "letters"),
        (f"--source {SOURCE} --target lake --tables orders", "schema"),
    ],
)
def test_wrong_usage_writes_nothing(tmp_path: Path, options: str, noun: str) -> None:
    outcome = twincommit(tmp_path, "init", *shlex.split(options))
    outcome.assert_refused(noun, code=2)
    assert "hunter2" not in outcome.output
    assert "line" not in outcome.output.split()
    assert not list(tmp_path.iterdir())


def test_a_file_is_replaced_only_by_force_and_only_by_a_valid_one(tmp_path: Path) -> None:
    mine = "mine: true\n" * 1000
    (tmp_path / FILE).write_text(mine)
    init(tmp_path).assert_refused(FILE, "--force", code=2)
    init(tmp_path, "--force", "--format", "orc").assert_refused("format", code=2)
    assert (tmp_path / FILE).read_text() == mine
    init(tmp_path, "--force").assert_done()
    assert written(tmp_path)["pipeline"] == "shop"


def converse(directory: Path, options: list[str], dialogue: list[tuple[str, str]]) -> int:
    """Runs `init` on a terminal, types each answer once its question shows, and gives the exit status."""
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [BINARY, "init", *options],
        cwd=directory,
        env=bare_environment(directory),
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
    )
    shown = bytearray()

    def asks(question: str) -> bool:
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 65536))
        return question.encode() in shown and shown.endswith(b": ")

    try:
        for question, answer in dialogue:
            wait_until(lambda question=question: asks(question), f"it asks for {question}", pause=0.01)
            shown.clear()
            os.write(screen, answer.encode())
        return process.wait(60)
    finally:
        process.kill()
        process.wait()
        os.close(screen)
        os.close(terminal)


def test_on_a_terminal_it_asks_for_everything(tmp_path: Path) -> None:
    dialogue = [
        ("Source", "\n"),
        ("Source", "mysql://db.invalid/shop\n"),
        ("fix: Write postgresql://", f" {SOURCE} \n"),
        ("Target", "s3://lake\n"),
        ("fix: For Azure", "/data/lake\n"),
        ("[delta]", "orc\n"),
        ("target.format is not valid", "iceberg\n"),
        ("[shop]", "my shop\n"),
        ("pipeline is not valid", "\n"),
    ]
    assert converse(tmp_path, [], dialogue) == 0
    assert written(tmp_path) == {
        "pipeline": "shop",
        "source": {"type": "postgres", "url": SOURCE},
        "target": {"type": "local", "root": "/data/lake", "format": "iceberg", "mode": "merge"},
    }


def test_on_a_terminal_it_asks_only_for_what_is_missing(tmp_path: Path) -> None:
    options = ["--source", SOURCE, "--pipeline", "mine"]
    assert converse(tmp_path, options, [("Target", "\x04")]) == 2
    assert converse(tmp_path, [*options, "--tables", "orders"], []) == 2
    assert not list(tmp_path.iterdir())
    assert converse(tmp_path, options, [("Target", "postgresql:///copy\n")]) == 0
    assert written(tmp_path)["target"] == {"type": "postgres", "url": "postgresql:///copy"}


def test_each_command_has_examples_that_are_valid_usage(tmp_path: Path) -> None:
    overview = twincommit(tmp_path, "--help")
    overview.assert_done()
    commands = re.findall(r"^  (\w+)  ", overview.stdout.partition("SUBCOMMANDS:")[2], re.MULTILINE)
    assert set(commands) >= {"init", "check", "run", "status", "verify", "resync", "drop", "mcp", "schema"}
    for command in commands:
        text = twincommit(tmp_path, command, "--help").stdout
        examples = re.findall(
            rf"^  twincommit ({command}[^>\n]*)", text.partition("EXAMPLES:")[2], re.MULTILINE
        )
        assert examples, text
        for example in examples:
            # With no configuration to read, or no folder to write one to, an example gets no further.
            outcome = twincommit(
                tmp_path, command, "-c", "no/file", *shlex.split(re.sub(r"-c \S+", "", example))[1:]
            )
            assert outcome.code == 0 or re.search("no/file|No source", outcome.stderr), (example, outcome)


def test_a_mistyped_command_gets_a_suggestion(tmp_path: Path) -> None:
    twincommit(tmp_path, "stauts", "--json").assert_refused("mean `twincommit status`?", code=2)
    assert "mean" not in twincommit(tmp_path, "replicate").stderr


def test_the_version_is_the_projects(tmp_path: Path) -> None:
    version = re.search(r"project\(.*VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert twincommit(tmp_path, "--version") == Outcome(0, f"twincommit {version}\n", "")
