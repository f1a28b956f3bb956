"""Secrets and row values stay out of logs, status and metrics."""

import pytest

from tests.system.support.database import PASSWORD
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import ITEM

VALUE = "row-value-7d20b3"


def reports(pipeline: Pipeline) -> str:
    commands = (["status"], ["status", "--json"], ["check"])
    return "".join(pipeline.command(*words).output for words in commands)


def test_a_healthy_run_shows_no_password_or_value(pipeline: Pipeline) -> None:
    pipeline.source.execute(f"{ITEM} insert into item values (4, '{VALUE}')")
    pipeline.log_in_as("source", pipeline.source.create_role("superuser"))
    pipeline.log_in_as("target", pipeline.target.create_role("superuser"), password=None)
    pipeline.config["target"]["url"] = pipeline.config["target"]["url"].replace("@", f":{PASSWORD}@")
    instance = pipeline.stream()
    pipeline.source.execute(f"insert into item values (5, '{VALUE}')")
    pipeline.wait_equal(instance)
    shown = reports(pipeline) + instance.request("/status")[1] + instance.request("/metrics")[1]
    instance.stop()
    shown += instance.log() + reports(pipeline) + str(pipeline.target.rows("table twincommit.pipelines"))
    assert "public.item" in shown
    assert PASSWORD not in shown
    assert VALUE not in shown


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://nobody:{password}@127.0.0.1:{port}/postgres",
        "postgresql://nobody:{password}%zz@127.0.0.1:{port}/postgres",
        "postgresql://nobody:{password}@[127.0.0.1:{port}/postgres",
        "postgresql://nobody@127.0.0.1:{port}/postgres?password={password}&no_such_option=1",
    ],
    ids=["rejected", "bad escape", "bad host", "bad option"],
)
def test_a_failed_login_shows_no_password(pipeline: Pipeline, url: str) -> None:
    """libpq quotes a malformed URL in its errors."""
    pipeline.config["source"]["url"] = url.format(password=PASSWORD, port=pipeline.source.server.port)
    outcome = pipeline.once()
    assert outcome.code in (1, 2)
    assert "source" in outcome.output
    assert PASSWORD not in outcome.output + reports(pipeline)


@pytest.mark.parametrize("rule", ["check (length(note) < 10)", "unique (note)"], ids=["check", "unique"])
@pytest.mark.parametrize("by", ["copy", "stream"])
def test_a_rejected_row_is_not_quoted(pipeline: Pipeline, rule: str, by: str) -> None:
    """The server's error holds the row in its detail and context."""
    pipeline.source.execute(ITEM)
    pipeline.target.execute(f"create table item (id int primary key, note text, constraint picky {rule})")
    if by == "stream":
        pipeline.sync()
    pipeline.source.execute(f"insert into item values (4, '{VALUE}'), (5, '{VALUE}')")
    outcome = pipeline.once()
    outcome.assert_refused("public.item", "picky")
    assert VALUE not in outcome.output + reports(pipeline)

    pipeline.target.execute("alter table item drop constraint picky")
    pipeline.sync()
