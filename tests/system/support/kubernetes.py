"""Helm, and a Kubernetes API server on loopback. It has no nodes, so it admits pods but runs none."""

import http.client
import json
import os
import secrets
import ssl
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

from tests.system.support.azurite import Certificate
from tests.system.support.instance import Json
from tests.system.support.pipeline import Outcome
from tests.system.support.waiting import wait_until
from tools.replicator import background
from tools.servers import ROOT, free_port

_HELM = ROOT / ".env/helm/bin/helm"
_SERVERS = ROOT / ".env/kubernetes/bin"


def helm(home: Path, *words: str | Path) -> Outcome:
    """It knows no cluster but the one in `home`/kubeconfig."""
    assert _HELM.exists(), f"{_HELM} is missing: ./dev test installs it"
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "KUBECONFIG": str(home / "kubeconfig")}
    result = subprocess.run([_HELM, *words], env=environment, capture_output=True, text=True, check=False)
    return Outcome(result.returncode, result.stdout, result.stderr)


class ApiServer(ExitStack):
    """Writes its `kubeconfig` into `directory`."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._directory = directory
        self._certificate = Certificate.create(directory)
        self._token = secrets.token_hex()
        self._port = free_port()

    def __enter__(self) -> Self:
        assert _SERVERS.exists(), f"{_SERVERS} is missing: ./dev test --full installs it"
        try:
            self._start_api_server(self._start_etcd())
            self._write_kubeconfig()
            wait_until(self._is_ready, "the API server is ready", seconds=300, pause=0.5)
        except BaseException:
            self.close()
            raise
        return self

    def request(self, method: str, path: str, body: Json | None = None) -> tuple[int, str]:
        context = ssl.create_default_context(cafile=self._certificate.path)
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        with closing(http.client.HTTPSConnection("127.0.0.1", self._port, context=context)) as connection:
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def create(self, path: str, body: Json) -> None:
        status, answer = self.request("POST", f"{path}?fieldValidation=Strict", body)
        assert status == http.HTTPStatus.CREATED, answer

    def items(self, path: str) -> dict[str, Json]:
        status, answer = self.request("GET", path)
        assert status == http.HTTPStatus.OK, answer
        return {item["metadata"]["name"]: item for item in json.loads(answer)["items"]}

    def _start(self, program: str, options: Json) -> subprocess.Popen[bytes]:
        words = [f"--{name}={value}" for name, value in options.items()]
        log = self._directory / f"{program}.log"
        return self.enter_context(background(_SERVERS / program, *words, log=log, environment={}))

    def _start_etcd(self) -> str:
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        options = {
            "data-dir": self._directory / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
        }
        self._start("etcd", options)
        return clients

    def _start_api_server(self, etcd: str) -> None:
        tokens = self._directory / "tokens.csv"
        tokens.write_text(f"{self._token},admin,admin,system:masters\n")
        options = {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",  # it would refuse that address
            "secure-port": self._port,
            "tls-cert-file": self._certificate.path,
            "tls-private-key-file": self._certificate.key,
            "token-auth-file": tokens,
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://localhost",
            "service-account-key-file": self._certificate.key,
            "service-account-signing-key-file": self._certificate.key,
            "service-cluster-ip-range": "10.0.0.0/24",
        }
        self._process = self._start("kube-apiserver", options)

    def _write_kubeconfig(self) -> None:
        cluster = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority": str(self._certificate.path),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path = self._directory / "kubeconfig"
        path.touch(0o600)
        path.write_text(json.dumps(config))

    def _is_ready(self) -> bool:
        assert self._process.poll() is None, (self._directory / "kube-apiserver.log").read_text()[-3000:]
        try:
            return self.request("GET", "/readyz")[0] == http.HTTPStatus.OK
        except OSError:
            return False
