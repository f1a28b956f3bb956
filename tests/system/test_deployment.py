"""The systemd unit and the Helm chart under deploy/."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.system.support.azurite import ACCOUNT_KEY, Container, azurite
from tests.system.support.database import PASSWORD
from tests.system.support.instance import Json
from tests.system.support.kubernetes import ApiServer, helm
from tests.system.support.lab import Lab
from tests.system.support.pipeline import Outcome
from tools.servers import BINARY, ROOT, free_port

CHART = ROOT / "deploy/helm/twincommit"
EXAMPLE = ["--values", CHART / "example.yaml"]
NAMES = {"shop-events", "shop-orders", "shop-rest"}

# Each choice that the example leaves at its default.
OTHER_CHOICES = {
    "image": {"tag": "1.0", "pullSecrets": [{"name": "registry"}]},
    "metrics": {"host": "[::]", "port": 9000},
    "defaults": {
        "env": {"WORKERS": "2"},
        "serviceAccountName": "replication",
        "podLabels": {"team": "data"},
        "podAnnotations": {"owner": "data"},
        "nodeSelector": {"pool": "io"},
        "tolerations": [{"key": "pool", "operator": "Exists"}],
        "volumes": [{"name": "authority", "configMap": {"name": "authority"}}],
        "volumeMounts": [{"name": "authority", "mountPath": "/etc/authority"}],
    },
    "pipelines": {
        "orders": {"antiAffinity": "required", "spill": {"kind": "emptyDir"}},
        "events": {"spill": {"storageClass": "fast"}},
        "rest": {"replicas": 0},
    },
}


def values_file(directory: Path, values: Json) -> list[str | Path]:
    (directory / "values.json").write_text(json.dumps(values))
    return ["--values", directory / "values.json"]


def render(directory: Path, values: Json) -> Outcome:
    """The example, with `values` laid over it."""
    return helm(directory, "template", "shop", CHART, *EXAMPLE, *values_file(directory, values))


def of_kind(rendering: Outcome, kind: str) -> dict[str, Json]:
    rendering.assert_done()
    objects = filter(None, yaml.safe_load_all(rendering.stdout))
    return {each["metadata"]["name"]: each for each in objects if each["kind"] == kind}


def test_systemd_accepts_the_unit_and_finds_it_well_confined(tmp_path: Path) -> None:
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    text = (ROOT / "deploy/systemd/twincommit@.service").read_text()
    unit = tmp_path / "twincommit@shop.service"
    unit.write_text(text.replace("/opt/twincommit/bin/twincommit", str(BINARY)))
    for words in (["verify", "--recursive-errors=no"], ["security", "--offline=yes", "--threshold=20"]):
        result = subprocess.run(["systemd-analyze", *words, unit], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        assert unit.name not in result.stderr  # a key or value that it ignores is only a warning


def test_the_chart_has_the_programs_version(tmp_path: Path) -> None:
    helm(tmp_path, "lint", "--strict", CHART, *EXAMPLE).assert_done()
    [version] = re.findall(r"project\(twincommit VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (version, version)


def test_the_examples_configurations_fill_one_lake(lab: Lab, tmp_path: Path) -> None:
    """Each is run as its pod would run it, but with the source and Azure on loopback."""
    container = Container(lab.enter_context(azurite(tmp_path)))
    lake = lab.lake(storage=container)
    for table in ("orders", "order_lines", "events_web", "customers"):
        lake.source.execute(f"create table {table} (id int primary key); insert into {table} values (1)")
    url = lake.source.server.url(lake.source.name, lake.source.create_role("superuser"))
    place = {key: container.settings[key] for key in ("account", "container", "endpoint")}
    config = {
        "source": {"url": url},
        "target": place | {"path": "{schema}/{table}"},
        "batch": {"max_txn_memory_bytes": 64_000_000},  # Helm is apt to write 6.4e+07
    }
    metrics = {"host": "127.0.0.1", "port": free_port()}
    rendering = render(tmp_path, {"defaults": {"config": config}, "metrics": metrics})
    secrets = {("shop", "source-password"): PASSWORD, ("shop", "account-key"): ACCOUNT_KEY}

    deployments, config_maps = of_kind(rendering, "Deployment"), of_kind(rendering, "ConfigMap")
    assert deployments.keys() == NAMES
    for name, deployment in deployments.items():
        [pod] = deployment["spec"]["template"]["spec"]["containers"]
        mounts = {mount["name"]: mount["mountPath"] for mount in pod["volumeMounts"]}
        assert pod["workingDir"] == mounts["config"]
        for file, text in config_maps[name]["data"].items():
            assert yaml.safe_load(text)["spill_dir"] == mounts["spill"]
            (tmp_path / file).write_text(text.replace(mounts["spill"], str(lake.spill_dir)))
        references = {each["name"]: each["valueFrom"]["secretKeyRef"] for each in pod["env"]}
        variables = {variable: secrets[to["name"], to["key"]] for variable, to in references.items()}
        command = [BINARY, *pod["args"], "--once"]
        result = subprocess.run(command, cwd=tmp_path, env=lake.environment | variables, capture_output=True)
        assert result.returncode == 0, result.stderr
    lake.assert_equal(["public.orders", "public.order_lines", "public.customers"])
    assert {row["_tc_op"] for row in lake.rows("events_web")} == {"truncate", "snapshot"}


def test_a_pipelines_own_values_win_and_only_its_pods_restart(tmp_path: Path) -> None:
    before = of_kind(render(tmp_path, {}), "Deployment")
    changes = {"orders": {"config": {"snapshot": {"workers": 2}}}, "rest": {"replicas": 0}}
    after = of_kind(render(tmp_path, {"pipelines": changes}), "Deployment")
    restarted = {
        name for name in NAMES if before[name]["spec"]["template"] != after[name]["spec"]["template"]
    }
    assert restarted == {"shop-orders"}
    assert [after[name]["spec"]["replicas"] for name in sorted(NAMES)] == [2, 2, 0]


def test_the_service_monitor_selects_every_service(tmp_path: Path) -> None:
    rendering = render(tmp_path, {"metrics": {"serviceMonitor": {"enabled": True}}})
    monitor = of_kind(rendering, "ServiceMonitor")["shop"]["spec"]
    services = of_kind(rendering, "Service")
    assert services.keys() == NAMES
    for service in services.values():
        assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def orders_source(**keys: object) -> Json:
    return {"pipelines": {"orders": {"config": {"source": keys}}}}


@pytest.mark.parametrize(
    ("values", "noun"),
    [
        pytest.param({"image": {"repository": ""}}, "image.repository", id="no-image"),
        pytest.param({"pipelines": None}, "No pipeline", id="no-pipeline"),
        pytest.param({"pipelines": {"My_Shop": {}}}, "My_Shop", id="bad-name"),
        pytest.param({"pipelines": {"orders": {"replica": 1}}}, "replica", id="mistyped-key"),
        pytest.param({"defaults": {"config": {"spill_dir": "/tmp"}}}, "spill_dir", id="the-charts-key"),
        pytest.param({"defaults": {"config": {"target": None}}}, "target", id="no-target"),
        pytest.param(orders_source(password=PASSWORD), "password into a ConfigMap", id="clear-password"),
        pytest.param(
            orders_source(url=f"postgresql://cdc:{PASSWORD}@db/shop"), "in a url", id="password-in-url"
        ),
        pytest.param(
            orders_source(url=f"postgresql://cdc:$/{PASSWORD}@db/shop"), "in a url", id="odd-password"
        ),
        pytest.param(
            {
                "pipelines": {
                    "orders": {"env": {"A": "1"}, "config": {"source": {"tables": ["public.customers"]}}}
                }
            },
            "both write",
            id="another-environment",
        ),
        pytest.param(orders_source(hash_key="${HASH_KEY}"), "HASH_KEY", id="unset-variable"),
        pytest.param(orders_source(tables=["public.events_web"]), "both write", id="in-anothers-pattern"),
        pytest.param(orders_source(tables=["public.customers"]), "both write", id="not-excluded"),
    ],
)
def test_wrong_values_are_refused(tmp_path: Path, values: Json, noun: str) -> None:
    outcome = render(tmp_path, values)
    assert outcome.code != 0
    assert noun in outcome.stderr
    assert PASSWORD not in outcome.output


def test_an_api_server_accepts_the_chart_and_admits_its_pods(full: bool, tmp_path: Path) -> None:
    """The namespace enforces the strictest Pod Security Standard."""
    if not full:
        pytest.skip("Kubernetes runs only under --full")
    core, apps = "/api/v1/namespaces/data", "/apis/apps/v1/namespaces/data"
    release = ["shop", CHART, "--namespace", "data", *EXAMPLE]
    with ApiServer(tmp_path) as server:
        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        server.create("/api/v1/namespaces", {"metadata": {"name": "data", "labels": restricted}})
        for account in ("default", "replication"):
            server.create(f"{core}/serviceaccounts", {"metadata": {"name": account}})

        for command, values in (("install", {}), ("upgrade", OTHER_CHOICES)):
            outcome = helm(tmp_path, command, *release, *values_file(tmp_path, values))
            assert (outcome.code, outcome.stderr) == (0, "")  # an unknown field is only a warning
            budgets = "/apis/policy/v1/namespaces/data/poddisruptionbudgets"
            for path in (f"{apps}/deployments", f"{core}/services", f"{core}/configmaps", budgets):
                assert server.items(path).keys() == NAMES
            for name, deployment in server.items(f"{apps}/deployments").items():
                pod = deployment["spec"]["template"]
                pod["metadata"]["name"] = f"{name}-{command}"
                server.create(f"{core}/pods", pod)

        for name, service in server.items(f"{core}/services").items():
            selector = ",".join(f"{key}={value}" for key, value in service["spec"]["selector"].items())
            pods = server.items(f"{core}/pods?labelSelector={selector}")
            assert pods.keys() == {f"{name}-install", f"{name}-upgrade"}
        helm(tmp_path, "uninstall", "shop", "--namespace", "data").assert_done()
        assert not server.items(f"{apps}/deployments")
