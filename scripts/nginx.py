"""A folder or a server behind a real nginx on loopback, for tests and benchmarks."""

import contextlib
import getpass
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from elasticsearch_server import free_port


@contextlib.contextmanager
def served_by_nginx(folder: Path) -> Iterator[str]:
    """Yields the site's URL. Folders with no index page are listed."""
    with _nginx(f'; root "{folder}"; autoindex on;') as port:
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def behind_https(url: str, scratch: Path) -> Iterator[str]:
    """A server's URL behind a proxy with a certificate of its own making."""
    key, certificate = scratch / "key.pem", scratch / "certificate.pem"
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run([*make, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    origin, _, path = url.removeprefix("http://").partition("/")
    with _nginx(f""" ssl; ssl_certificate {certificate}; ssl_certificate_key {key};
        client_max_body_size 100m;
        location / {{ proxy_pass http://{origin}; proxy_set_header X-Forwarded-Proto https; }}
    """) as port:
        yield f"https://127.0.0.1:{port}/{path}".rstrip("/")


@contextlib.contextmanager
def _nginx(after_listen: str) -> Iterator[int]:
    port = free_port()
    with tempfile.TemporaryDirectory() as scratch:
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        Path(scratch, "nginx.conf").write_text(f"""
            daemon off; master_process off; user {getpass.getuser()}; pid nginx.pid; events {{}}
            http {{
                access_log off; {"".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                types {{ text/html html; image/jpeg jpg; image/gif gif; image/png png; }}
                server {{ listen 127.0.0.1:{port}{after_listen} }}
            }}""")
        server = subprocess.Popen(["nginx", "-p", scratch, "-c", "nginx.conf", "-e", "error.log"])
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.02)
            yield port
        finally:
            server.kill()
            server.wait()
