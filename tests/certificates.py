"""A certificate authority without key usage, as Elasticsearch made them up to 8.16."""

import subprocess

from helpers import need

NEW = [
    "req",
    "-x509",
    "-newkey",
    "ec",
    "-pkeyopt",
    "ec_paramgen_curve:P-256",
    "-nodes",
    "-days",
    "1",
]


def _made(cert, *arguments):
    key = cert.with_suffix(".key")
    command = [need("openssl"), *NEW, "-keyout", key, "-out", cert, *arguments]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


def authority(folder):
    return _made(folder / "ca.pem", "-subj", "/CN=authority")[0]


def issued(ca, name):
    """A certificate and its key, for a name such as `IP:127.0.0.1`."""
    signer = "-CA", ca, "-CAkey", ca.with_suffix(".key")
    own = "-addext", f"subjectAltName={name}", "-addext", "basicConstraints=CA:FALSE"
    return _made(ca.with_name(f"{name}.pem"), "-subj", "/CN=server", *signer, *own)
