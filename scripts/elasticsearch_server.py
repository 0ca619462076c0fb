"""Fetch and start a real Elasticsearch on loopback, for tests and for trying it out.

    python scripts/elasticsearch_server.py [--port 9200] [--data DIR] [--heap 1g]

It needs Maven 3.10 and Java 25 (from ES_JAVA_HOME or the PATH). It has no password.
"""

import argparse
import hashlib
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import zipfile
from pathlib import Path

VERSION = "8.19.21"
SHA256 = "215d5f3dbf0609a149f6218a9e47b6ae2df34ebbff3c5754e35f15a5e5393c8a"
TOOLS = Path(__file__).resolve().parents[1] / ".tools"
ARCHIVE = TOOLS / f"elasticsearch-{VERSION}.zip"


def fetch() -> None:
    if not ARCHIVE.exists():
        artifact = f"org.elasticsearch.distribution.integ-test-zip:elasticsearch:{VERSION}:zip"
        command = ["mvn", "-q", "dependency:copy", f"-Dartifact={artifact}"]
        subprocess.run([*command, f"-DoutputDirectory={TOOLS}"], check=True)
    with ARCHIVE.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != SHA256:
            sys.exit(f"{ARCHIVE} is damaged; delete it and try again")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """One node, whose program and data are in `folder`. It can be stopped and started again."""

    def __init__(self, folder: Path, port: int = 0, heap: str = "1g", login: str = "") -> None:
        self.port, self._heap, self._login = port or free_port(), heap, login
        self.url = f"http://127.0.0.1:{self.port}"
        self._transport_port = free_port()
        self._joining: dict[str, object] = {"discovery.type": "single-node"}
        self._home = folder / f"elasticsearch-{VERSION}"
        # The server refuses to run as root.
        nobody = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self._as = (
            {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if nobody else {}
        )
        java_home = (
            os.environ.get("ES_JAVA_HOME") or Path(shutil.which("java")).resolve().parents[1]
        )
        self._environment = {"PATH": os.environ["PATH"], "ES_JAVA_HOME": str(java_home)}
        if not self._home.exists():
            fetch()
            with zipfile.ZipFile(ARCHIVE) as archive:
                archive.extractall(folder)
            for program in (self._home / "bin").iterdir():
                program.chmod(0o755)
            for path in [folder, *folder.rglob("*")] if nobody else ():
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
            if login:
                user, password = login.split(":")
                arguments = ["useradd", user, "-p", password, "-r", "superuser"]
                self._run("elasticsearch-users", *arguments).wait()

    def join(self, nodes: list[Server], ca: Path, cert: Path, key: Path) -> None:
        """Before it starts, make it one of these nodes, which speak TLS alone."""
        self.url = self.url.replace("http:", "https:")
        self._joining = {
            "node.name": self.port,
            "cluster.initial_master_nodes": ",".join(str(node.port) for node in nodes),
            "discovery.seed_hosts": ",".join(f"127.0.0.1:{n._transport_port}" for n in nodes),
        }
        for name, file in (("certificate_authorities", ca), ("certificate", cert), ("key", key)):
            shutil.copyfile(file, self._home / "config" / name)
            for layer in ("http", "transport"):
                prefix = f"xpack.security.{layer}.ssl"
                self._joining |= {f"{prefix}.enabled": "true", f"{prefix}.{name}": name}

    def launch(self) -> None:
        """Start it without waiting."""
        settings = {
            **self._joining,
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": self._transport_port,
            "xpack.security.enabled": str(bool(self._login)).lower(),
            "xpack.security.autoconfiguration.enabled": "false",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        self.process = self._run("elasticsearch", *(f"-E{k}={v}" for k, v in settings.items()))

    def start(self) -> Server:
        self.launch()
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                urllib.request.urlopen(f"{self.url}/_cluster/health?wait_for_status=yellow").close()
                return self
            except OSError as error:
                if getattr(error, "code", None) == 401:
                    return self
                time.sleep(0.3)
        log = (self._home.parent / "server.log").read_text()[-3000:]
        raise RuntimeError(f"Elasticsearch did not start:\n{log}")

    def send(self, number: int) -> None:
        """Signal the launcher and the node that it started."""
        os.killpg(self.process.pid, number)

    def stop(self, number: int = signal.SIGKILL) -> None:
        if self.process.poll() is None:
            self.send(number)
            self.process.wait()

    def _run(self, program: str, *arguments: str) -> subprocess.Popen:
        with open(self._home.parent / "server.log", "ab") as log:
            return subprocess.Popen(
                [self._home / "bin" / program, *arguments],
                env={**self._environment, "ES_JAVA_OPTS": f"-Xms{self._heap} -Xmx{self._heap}"},
                cwd=self._home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._as,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, default=9200)
    parser.add_argument("--data", type=Path, help="keep the data here (default: discard it)")
    parser.add_argument("--heap", default="1g")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        server = Server(options.data or Path(scratch), options.port, options.heap)
        try:
            print(f"Elasticsearch is at {server.start().url}", flush=True)
            server.process.wait()
        except KeyboardInterrupt:
            pass
        finally:
            server.stop(signal.SIGTERM)


if __name__ == "__main__":
    main()
