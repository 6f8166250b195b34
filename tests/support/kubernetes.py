"""A real Kubernetes API server on loopback. It has no nodes, so `run_container` takes the kubelet's part."""

import base64
import os
import secrets
import shlex
import shutil
import ssl
import sysconfig
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.workspaces import find_free_port

NAMESPACE = "t2f"

requires_api_server = pytest.mark.skipif(
    not (shutil.which("kube-apiserver") and shutil.which("etcd")) or Path("/var/run/secrets/kubernetes.io").exists(),
    reason="needs kube-apiserver and etcd (conda-forge has both), outside a pod, whose cluster the worker would use",
)


class ApiServer:
    def __init__(self, cluster):
        """Start etcd and the API server as services of `cluster`."""
        self._cluster = cluster
        self._directory = cluster.root / "kubernetes"
        self._directory.mkdir()
        self._certificate_path = self._directory / "apiserver.crt"
        token = secrets.token_hex()
        (self._directory / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        key_format = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (self._directory / "accounts.key").write_bytes(rsa.generate_private_key(65537, 2048).private_bytes(*key_format))
        etcd_url, peer_url = (f"http://127.0.0.1:{find_free_port()}" for _ in range(2))
        port = find_free_port()
        self._url = f"https://127.0.0.1:{port}"
        etcd_options = (
            f"--listen-client-urls {etcd_url} --advertise-client-urls {etcd_url} --listen-peer-urls {peer_url}"
            f" --initial-advertise-peer-urls {peer_url} --initial-cluster default={peer_url}"
        )
        cluster.start_service("etcd", f"etcd {etcd_options}", self._directory)
        server_options = (
            f"--etcd-servers {etcd_url} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port}"
            " --endpoint-reconciler-type none --cert-dir . --token-auth-file tokens.csv --authorization-mode RBAC"
            f" --service-account-issuer {self._url} --service-account-key-file accounts.key"
            " --service-account-signing-key-file accounts.key --service-cluster-ip-range 10.0.0.0/24"
        )
        cluster.start_service("kube-apiserver", f"kube-apiserver {server_options}", self._directory)
        self._headers = {"Authorization": f"Bearer {token}"}
        cluster.wait_until(self._is_ready)

    def _is_ready(self):
        with suppress(OSError, httpx.HTTPError, AssertionError):
            return self.send_request("GET", "/api/v1/namespaces/default")

    def send_request(self, method, path, body=None, **params):
        context = ssl.create_default_context(cafile=self._certificate_path)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the server's self-signed certificate
        options = {"json": body, "params": params, "headers": self._headers, "timeout": 60}
        response = httpx.request(method, self._url + path, verify=context, trust_env=False, **options)
        assert response.is_success, response.text
        return response.json()

    def create_object(self, manifest):
        group = "api/v1" if manifest["apiVersion"] == "v1" else f"apis/{manifest['apiVersion']}"
        scope = "" if manifest["kind"] == "Namespace" else f"namespaces/{NAMESPACE}/"
        path = f"/{group}/{scope}{manifest['kind'].lower()}s"
        return self.send_request("POST", path, manifest, fieldValidation="Strict")

    def list_jobs(self):
        return self.send_request("GET", f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs")["items"]

    def write_kubeconfig(self, service_account):
        """Write the credentials of `service_account`, and return the file's path."""
        path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{service_account}/token"
        token = self.send_request("POST", path, {"spec": {}})["status"]["token"]
        server = {"server": self._url, "certificate-authority": str(self._certificate_path)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": NAMESPACE}}],
        }
        config_path = self._directory / "kubeconfig"
        config_path.write_text(yaml.safe_dump(config))
        return config_path

    def run_container(self, name, container, **overrides):
        """Start `container` as the service `name`, in an empty directory, with only the variables that it declares.

        PATH and HOME stand for the image's, and `overrides` replace declared values.
        """
        home = self._directory / "containers" / name
        (home / "work").mkdir(parents=True)
        env = {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.defpath]), "HOME": str(home)}
        env |= {"DO_NOT_TRACK": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        for source in container.get("envFrom", []):
            env |= self._read_secret(source["secretRef"]["name"])
        for variable in container["env"]:
            reference = variable.get("valueFrom", {}).get("secretKeyRef")
            value = self._read_secret(reference["name"])[reference["key"]] if reference else variable.get("value", "")
            env[variable["name"]] = value
        self._cluster.start_service(name, shlex.join(container["args"]), home / "work", base_env=env, **overrides)

    def _read_secret(self, name):
        data = self.send_request("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}
