"""The Kubernetes manifests, the image's steps and settings, and installing outside the checkout."""

import contextlib
import os
import re
import secrets
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path, PurePosixPath

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from elasticsearch_server import free_port
from helpers import INTARSIA, ROOT, Served, encoded, eventually, http, is_serving, need, scene
from intarsia.descriptor.models import hub
from intarsia.descriptor.models.published import MODELS
from sites import Site

pytestmark = pytest.mark.slow
OVERLAYS = sorted((ROOT / "k8s/overlays").iterdir())
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
DEFAULT_CPU = re.search(r"^ARG CPU=(\S+)", DOCKERFILE, re.M)[1]
# The variables while the image is built, and those that its containers get besides.
BUILD_ENV, RUN_ENV = (
    dict(pair.split("=") for pair in line.replace("$CPU", DEFAULT_CPU).replace('""', "").split())
    for line in re.findall(r"^ENV (.*)", DOCKERFILE, re.M)
)


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def trial(folder, *components):
    """The trial overlay with these components, rendered."""
    folder.mkdir()
    base, *components = (
        os.path.relpath(ROOT / "k8s" / name, folder)
        for name in ("overlays/trial", *(f"components/{name}" for name in components))
    )
    overlay = {"resources": [base], "components": components}
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    return run(need("kubectl"), "kustomize", folder).stdout


def by_name(rendered):
    return {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(rendered)}


@pytest.fixture(scope="module")
def image_env(tmp_path_factory):
    """A container's variables, with the kernels that the Dockerfile's own step compiles."""
    env = BUILD_ENV | {"NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("kernels"))}
    module = re.search(r"python -m (\S+)", DOCKERFILE)[1]
    assert "Compiling" in run(sys.executable, "-m", module, env=os.environ | env).stderr
    return env | RUN_ENV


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


def test_only_the_descriptor_may_reach_the_hub_and_not_with_a_model_folder(kubectl, tmp_path):
    usual, closed = trial(tmp_path / "usual"), trial(tmp_path / "closed", "model-folder")
    policy = by_name(usual)["NetworkPolicy", "to-the-hub"]["spec"]
    assert policy["podSelector"] == {"matchLabels": {"app.kubernetes.io/component": "descriptor"}}
    assert by_name(usual).keys() - by_name(closed).keys() == {("NetworkPolicy", "to-the-hub")}
    assert "deployment.apps/descriptor" in run(*kubectl, "-f", "-", input=closed).stdout


@pytest.mark.parametrize(
    "components",
    [
        pytest.param([], id="no models"),
        pytest.param(["model-folder"], id="model folder", marks=pytest.mark.model),
    ],
)
def test_the_manifests_own_commands_work_together(
    components, elastic, image_env, tmp_path, monkeypatch
):
    """With the default recipe and no hub. Each pod has a folder that stands for its root."""
    monkeypatch.delenv("INTARSIA_MODEL")
    for name in ("HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.delenv(name, raising=False)
    named = by_name(trial(tmp_path / "overlay", *components))
    pods = {
        name: item["spec"]["template"]["spec"]
        for (kind, name), item in named.items()
        if kind == "Deployment"
    }
    # Each pod gets a loopback address, as it would get an address of its own in a cluster.
    hosts = {name: f"127.77.0.{number}" for number, name in enumerate(pods, 1)}
    token = secrets.token_hex(16)

    def environment(container, pod):
        env = image_env | {"INTARSIA_ELASTICSEARCH_INDEX": elastic.index, "HF_HUB_OFFLINE": "1"}
        for source in container.get("envFrom", ()):
            env |= named["ConfigMap", source["configMapRef"]["name"]]["data"]
        for variable in container.get("env", ()):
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
        for name in ("HOME", "XDG_CACHE_HOME", "INTARSIA_DATA"):
            env[name] = f"{tmp_path / pod}{env[name]}"
        return env | {"INTARSIA_HOST": hosts.get(pod, "")}

    def passes(probe, host):
        if "grpc" in probe:
            return is_serving(f"{host}:{probe['grpc']['port']}", probe["grpc"].get("service", ""))
        with contextlib.suppress(OSError):
            url = f"http://{host}:{probe['httpGet']['port']}{probe['httpGet']['path']}"
            return http(url, headers={"Host": "10.1.2.3:8080"}).status == 200
        return False

    (fetcher,) = pods["descriptor"]["initContainers"]
    root = tmp_path / "descriptor"
    if components:
        mount = next(each for each in fetcher["volumeMounts"] if each["name"] == "models")
        assert mount in pods["descriptor"]["containers"][0]["volumeMounts"]
        (folder := Path(f"{root}{mount['mountPath']}")).mkdir(parents=True)
        for name, model in MODELS.items():
            (folder / name).symlink_to(hub.fetched(model, lambda _: None))
    assert fetcher["command"] == ["python", "-c"]
    program = fetcher["args"][0].replace('"/data"', f'"{root}/data"')
    said = run(sys.executable, "-c", program, env=os.environ | environment(fetcher, "descriptor"))
    assert ("cannot fetch" in said.stdout) == (not components)
    # DINOv2, and SigLIP for pictures and for words.
    graphs = set(root.glob("data/cache/**/*.onnx"))
    assert len(graphs) == (3 if components else 0)

    with contextlib.ExitStack() as stack, Site() as site:
        servers = {}
        for name, pod in pods.items():
            (container,) = pod["containers"]
            assert container["command"] == ["intarsia"]
            env = environment(container, name)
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
        run(
            INTARSIA,
            *crawler["args"][:-1],
            site.url,
            env=os.environ | environment(crawler, "crawler"),
        )
        headers = {"Authorization": f"Bearer {token}", "Host": "gateway"}
        api = f"http://{hosts['gateway']}:8080/api/v1"
        for query in ({}, {"regions": [{"at": {}}, {"box": {"x1": 0.5, "y1": 0.5}}]}):
            found = http(f"{api}/search", headers=headers, image=encoded(scene(1)), query=query)
            (hit,) = found.json["hits"]
            assert hit["image"]["locations"][0]["address"] == f"{site.url}/a.png"
        status = http(f"{api}/status", headers=headers).json
        assert ("postponedRecipe" in status) == (not components)
        if components:
            words = {"text": "coloured shapes"}
            eventually(lambda: http(f"{api}/search", headers=headers, query=words).json.get("hits"))
        # The image's kernels and the prepared graphs were enough, and no other service writes.
        assert [name for name, server in servers.items() if "Compiling" in server.log] == []
        assert set(root.glob("data/cache/**/*.onnx")) == graphs
        assert [name for name in pods if (tmp_path / name / "data").exists()] == ["descriptor"]
        assert b"intarsia_call_seconds" in http(f"http://{hosts['matching']}:9090/metrics").body

        servers["gateway"].process.terminate()
        eventually(
            lambda: not passes(pods["gateway"]["containers"][0]["readinessProbe"], hosts["gateway"])
        )
        assert http(f"{api}/status", headers=headers).status == 200
        assert servers["gateway"].process.wait(30) == 0


def test_the_images_kernels_suit_any_processor_and_load_from_a_read_only_folder(image_env):
    assert (image_env["NUMBA_CPU_NAME"], image_env["NUMBA_CPU_FEATURES"]) == ("generic", "")
    # Root may write anywhere, so the test of writing that numba makes is made to fail instead.
    program = "import tempfile; tempfile.TemporaryFile = None\nfrom intarsia_gateway.server import warm_up; warm_up.main()"
    assert run(sys.executable, "-c", program, env=os.environ | image_env).stderr == ""


def test_the_hubs_cache_and_the_graphs_land_on_a_volume():
    program = (
        "from huggingface_hub import constants as c; import platformdirs\n"
        "print(c.HF_HUB_CACHE, c.HF_XET_CACHE, platformdirs.user_cache_path('intarsia'))"
    )
    caches = run(sys.executable, "-c", program, env=RUN_ENV).stdout.split()
    assert [PurePosixPath(cache).is_relative_to("/data") for cache in caches] == [True] * 3
    service = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["intarsia"]
    assert service["read_only"] and "data:/data" in service["volumes"]
    named = by_name(run(need("kubectl"), "kustomize", ROOT / "k8s/base").stdout)
    pod = named["Deployment", "descriptor"]["spec"]["template"]["spec"]
    for container in pod["initContainers"] + pod["containers"]:
        assert {"name": "data", "mountPath": "/data"} in container["volumeMounts"]


def test_the_image_installs_by_constraints_that_pin_every_dependency():
    assert "-c /source/constraints.txt /source " in DOCKERFILE
    assert "!constraints.txt" in (ROOT / ".dockerignore").read_text().split()
    _, *lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    waiting, seen = list(map(Requirement, project["dependencies"])), set()
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        assert name in pins and wanted.specifier.contains(pins[name]), wanted
        for extra in {"", *wanted.extras} - {e for n, e in seen if n == name}:
            seen.add((name, extra))
            needs = map(Requirement, metadata.requires(name) or ())
            waiting += [n for n in needs if not n.marker or n.marker.evaluate({"extra": extra})]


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
        for path in ("/", "/static/1/site.css", "/api/v1/openapi.json", "/duplicates"):
            assert http(server.url + path).status == 200
