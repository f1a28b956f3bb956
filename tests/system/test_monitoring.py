"""/history, and the metrics, the alert rules and the dashboard as Prometheus's promtool judges them."""

import json
import re
import subprocess
from itertools import pairwise
from pathlib import Path

import yaml

from tests.system.support.outside import program
from tests.system.support.pipeline import Pipeline
from tests.system.support.tables import ITEM
from tests.system.support.waiting import wait_until
from tools.servers import ROOT, free_port

FOLDER = ROOT / "deploy/monitoring"
DOCS = ROOT / "docs/monitoring.md"


def promtool(*words: str | Path, stdin: str = "") -> str:
    result = subprocess.run(
        [program("promtool"), *words], input=stdin, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def rules() -> list[dict[str, str]]:
    [group] = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"]
    return group["rules"]


def dashboard_queries() -> list[str]:
    panels = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
    return [re.sub(r"\$__\w+", "5m", target["expr"]) for panel in panels for target in panel["targets"]]


def test_the_alert_rules_are_valid_tested_and_documented() -> None:
    assert f"{len(rules())} rules found" in promtool("check", "rules", FOLDER / "alerts.yaml")
    assert "SUCCESS" in promtool("test", "rules", FOLDER / "alerts_test.yaml")
    for rule in rules():
        assert f"alertname: {rule['alert']}" in (FOLDER / "alerts_test.yaml").read_text()
        assert f"`{rule['alert']}`" in DOCS.read_text()


def test_the_dashboards_queries_parse(tmp_path: Path) -> None:
    records = [{"record": f"query_{i}", "expr": query} for i, query in enumerate(dashboard_queries())]
    file = tmp_path / "queries.yaml"
    file.write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": records}]}))
    assert f"{len(records)} rules found" in promtool("check", "rules", file)


def test_the_metrics_are_valid_and_are_those_that_are_queried_and_documented(pipeline: Pipeline) -> None:
    pipeline.source.execute(ITEM + 'create table "a""b\\c\nd" (id int constraint k primary key)')
    active = pipeline.stream()
    standby = pipeline.start(port=free_port())
    pipeline.source.execute('alter table "a""b\\c\nd" drop constraint k')
    active.wait_table('public.a"b\\c\nd', "blocked")
    standby.wait_state("standby")
    wait_until(lambda: active.status()["retained_log_bytes"] is not None, "the log is measured")

    text, waiting = active.request("/metrics")[1], standby.request("/metrics")[1]
    for each, state in ((text, "running"), (waiting, "standby")):
        assert promtool("check", "metrics", stdin=each).strip() == ""
        assert re.findall(r'^twincommit_state\{.*state="(\w+)"\} 1$', each, re.MULTILINE) == [state]
        assert all(f'pipeline="{pipeline.name}"' in line for line in each.splitlines() if line[0] != "#")
    assert re.findall(r'table="(.*)"\} 1$', text, re.MULTILINE) == [r"public.a\"b\\c\nd"]
    assert not re.search(r"^twincommit_(lag|retained|table_blocked)", waiting, re.MULTILINE)

    served = set(re.findall(r"^twincommit_(\w+)", text, re.MULTILINE))
    for query in dashboard_queries() + [rule["expr"] for rule in rules()]:
        assert set(re.findall(r"twincommit_(\w+)", query)) <= served, query
        for name, label, value in re.findall(r'(twincommit_\w+)\{[^}]*?(\w+)="(\w+)"', query):
            assert re.search(rf'^{name}\{{.*{label}="{value}"', text, re.MULTILINE), query
    documented = set(re.findall(r"`(\w+)[`{]", DOCS.read_text()))
    status = active.status()
    assert served | status.keys() | status["counters"].keys() | status["tables"][0].keys() <= documented


def test_history_has_cumulative_samples_oldest_first(pipeline: Pipeline) -> None:
    def samples() -> list[dict[str, float]]:
        return json.loads(instance.request("/history")[1])["samples"]

    pipeline.source.execute(ITEM)
    instance = pipeline.stream()
    pipeline.source.execute("insert into item values (4), (5)")
    wait_until(lambda: samples()[-1]["changes"] == 2, "a sample has the changes")
    taken = samples()
    assert (taken[0]["changes"], taken[-1]["copied_rows"]) == (0, 3)
    assert all(later["time_ms"] - earlier["time_ms"] >= 1900 for earlier, later in pairwise(taken))
