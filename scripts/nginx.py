"""A folder behind a real nginx on loopback, for tests and benchmarks."""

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
    port = free_port()
    with tempfile.TemporaryDirectory() as scratch:
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        Path(scratch, "nginx.conf").write_text(f"""
            daemon off; master_process off; user {getpass.getuser()}; pid nginx.pid; events {{}}
            http {{
                access_log off; {"".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                types {{ text/html html; image/jpeg jpg; image/gif gif; image/png png; }}
                server {{ listen 127.0.0.1:{port}; root "{folder}"; autoindex on; }}
            }}""")
        server = subprocess.Popen(["nginx", "-p", scratch, "-c", "nginx.conf", "-e", "error.log"])
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()
            server.wait()
