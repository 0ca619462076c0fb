"""The Kubernetes manifests, the container's kernel cache, and installing outside the checkout."""

import contextlib
import os
import re
import secrets
import subprocess
import sys

import pytest
import yaml

from elasticsearch_server import free_port
from helpers import INTARSIA, ROOT, Served, encoded, eventually, http, is_serving, need, scene
from sites import Site

pytestmark = pytest.mark.slow
OVERLAYS = sorted((ROOT / "k8s/overlays").iterdir())


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """The command for a real API server on loopback, with our namespace in it."""
    need("etcd", "kube-apiserver", "kubectl", "openssl")
    folder, (clients, peers, port) = (
        tmp_path_factory.mktemp("kube"),
        (free_port() for _ in range(3)),
    )
    run("openssl", "genrsa", "-out", folder / "key", "2048")
    (folder / "tokens").write_text("test-token,admin,admin,system:masters\n")
    store, peer = f"http://127.0.0.1:{clients}", f"http://127.0.0.1:{peers}"
    commands = [
        f"etcd --data-dir etcd --listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls {peer} "
        f"--initial-advertise-peer-urls {peer} --initial-cluster default={peer}",
        f"kube-apiserver --etcd-servers {store} --cert-dir certs --bind-address 127.0.0.1 --advertise-address 127.0.0.1 "
        f"--secure-port {port} --token-auth-file tokens --service-account-key-file key --service-account-signing-key-file key "
        "--service-account-issuer test --service-cluster-ip-range 10.0.0.0/24 --endpoint-reconciler-type=none",
    ]
    servers = [subprocess.Popen(c.split(), cwd=folder, stderr=subprocess.DEVNULL) for c in commands]
    command = f"kubectl -s https://127.0.0.1:{port} --token test-token --insecure-skip-tls-verify --cache-dir {folder}".split()
    try:
        eventually(
            lambda: (
                not subprocess.run(
                    [*command, "get", "--raw", "/readyz"], capture_output=True
                ).returncode
            ),
            120,
        )
        run(*command, "apply", "-f", ROOT / "k8s/base/namespace.yaml")
        yield [*command, "--warnings-as-errors", "apply", "--dry-run=server"]
    finally:
        for server in servers:
            server.kill()
            server.wait()


@pytest.mark.parametrize("overlay", OVERLAYS, ids=lambda path: path.name)
def test_a_real_api_server_accepts_each_overlay_as_restricted(kubectl, overlay):
    rendered = run("kubectl", "kustomize", overlay).stdout
    assert run(*kubectl, "-f", "-", input=rendered).stdout.count("deployment.apps/") == 5
    lax = rendered.replace("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true")
    refused = subprocess.run([*kubectl, "-f", "-"], input=lax, capture_output=True, text=True)
    assert (refused.returncode, "violate PodSecurity" in refused.stderr) == (1, True)


def test_the_manifests_own_commands_work_together(elastic):
    items = list(
        yaml.safe_load_all(run(need("kubectl"), "kustomize", ROOT / "k8s/overlays/trial").stdout)
    )
    named = {(item["kind"], item["metadata"]["name"]): item for item in items}
    pods = {
        name: item["spec"]["template"]["spec"]
        for (kind, name), item in named.items()
        if kind == "Deployment"
    }
    # Each pod gets a loopback address, as it would get an address of its own in a cluster.
    hosts = {name: f"127.77.0.{number}" for number, name in enumerate(pods, 1)}
    token = secrets.token_hex(16)

    def environment(container, host):
        env = {"INTARSIA_ELASTICSEARCH_INDEX": elastic.index}
        for source in container.get("envFrom", ()):
            env |= named["ConfigMap", source["configMapRef"]["name"]]["data"]
        for variable in container["env"]:
            source = variable.get("valueFrom", {})
            if reference := source.get("configMapKeyRef"):
                variable["value"] = named["ConfigMap", reference["name"]]["data"][reference["key"]]
            elif source.get("secretKeyRef") == {"name": "intarsia", "key": "token"}:
                variable["value"] = token
            elif source:
                assert source["secretKeyRef"]["optional"]
                continue
            value = variable["value"].replace("http://elasticsearch:9200", elastic.url)
            if match := re.fullmatch(r"([a-z]+):(\d+)", value):
                assert named["Service", match[1]]["spec"]["ports"][0]["port"] == int(match[2])
                value = f"{hosts[match[1]]}:{match[2]}"
            env[variable["name"]] = value
        return env | {"INTARSIA_HOST": host, "INTARSIA_DATA": os.environ["INTARSIA_DATA"]}

    def passes(probe, host):
        if "grpc" in probe:
            return is_serving(f"{host}:{probe['grpc']['port']}", probe["grpc"].get("service", ""))
        with contextlib.suppress(OSError):
            url = f"http://{host}:{probe['httpGet']['port']}{probe['httpGet']['path']}"
            return http(url, headers={"Host": "10.1.2.3:8080"}).status == 200
        return False

    with contextlib.ExitStack() as stack, Site() as site:
        servers = {}
        for name, pod in pods.items():
            (container,) = pod["containers"]
            assert container["command"] == ["intarsia"]
            env = environment(container, hosts[name])
            servers[name] = stack.enter_context(
                Served(*container["args"], env=env, free_ports=False)
            )
        for name, pod in pods.items():
            for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
                eventually(
                    lambda p=pod["containers"][0][kind], host=hosts[name]: passes(p, host), 120
                )
        (crawler,) = named["CronJob", "crawler"]["spec"]["jobTemplate"]["spec"]["template"]["spec"][
            "containers"
        ]
        site.paths |= {"/": '<img src="a.png">', "/a.png": encoded(scene(1))}
        run(INTARSIA, *crawler["args"][:-1], site.url, env=os.environ | environment(crawler, ""))
        headers = {"Authorization": f"Bearer {token}", "Host": "gateway"}
        (hit,) = http(
            f"http://{hosts['gateway']}:8080/api/v1/search",
            headers=headers,
            image=encoded(scene(1)),
        ).json["hits"]
        assert hit["image"]["locations"][0]["address"] == f"{site.url}/a.png"
        assert b"intarsia_call_seconds" in http(f"http://{hosts['matching']}:9090/metrics").body

        servers["gateway"].process.terminate()
        eventually(
            lambda: not passes(pods["gateway"]["containers"][0]["readinessProbe"], hosts["gateway"])
        )
        assert http(f"http://{hosts['gateway']}:8080/api/v1/status", headers=headers).status == 200
        assert servers["gateway"].process.wait(30) == 0


def test_the_images_kernels_load_from_a_folder_that_cannot_be_written(tmp_path):
    dockerfile = (ROOT / "Dockerfile").read_text()
    locator = re.search(r"NUMBA_CACHE_LOCATOR_CLASSES=(\S+)", dockerfile)[1]
    env = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path),
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
    }
    assert (
        "Compiling" in run(sys.executable, "-m", "intarsia_gateway.server.warm_up", env=env).stderr
    )
    # Root may write anywhere, so the test of writing that numba makes is made to fail instead.
    program = "import tempfile; tempfile.TemporaryFile = None\nfrom intarsia_gateway.server import warm_up; warm_up.main()"
    assert (
        run(
            sys.executable, "-c", program, env=env | {"NUMBA_CACHE_LOCATOR_CLASSES": locator}
        ).stderr
        == ""
    )


def test_an_install_from_git_works_outside_the_checkout(tmp_path, scenes):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(
        tmp_path / "venv/bin/pip",
        "install",
        "--no-compile",
        "-c",
        ROOT / "constraints.txt",
        f"git+{ROOT.as_uri()}",
    )
    assert not list(tmp_path.glob("venv/lib/*/site-packages/torch"))
    with Served("serve", scenes, program=str(tmp_path / "venv/bin/intarsia")) as server:
        query = {"regions": [{"at": {}}]}
        assert http(
            f"{server.indexed().url}/api/v1/search", image=encoded(scene(1)), query=query
        ).json["hits"]
        for path in ("/", "/static/site.css", "/api/v1/openapi.json", "/duplicates"):
            assert http(server.url + path).status == 200
