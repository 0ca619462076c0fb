"""Calls among replicas that fail, freeze, or each have a certificate."""

import contextlib
import signal
import time

import pytest

from certificates import authority, issued
from helpers import Served
from intarsia.domain import context
from intarsia.errors import Unavailable
from intarsia.rpc.contracts import CONTRACTS, Access, python_name
from intarsia.rpc.remotes import RemoteCatalog, RemoteMatching, RemoteSegmentation
from intarsia.rpc.server import Server
from intarsia.v1.collection_pb2 import GetStatusRequest, ListFilesRequest, ListFilesResponse, Status
from intarsia.v1.segmentation_pb2 import SegmentRequest


@pytest.fixture
def serve():
    """Starts a real server whose every method is the given function, and returns its port."""
    with contextlib.ExitStack() as stack:

        def serve(name, answer, access=None, host="127.0.0.1"):
            methods = {python_name(m): staticmethod(answer) for m in CONTRACTS[name].methods}
            server = Server({name: type("Service", (), methods)()}, host, 0, access or Access(), 4)
            server.set_ready(True)
            stack.callback(server.stop, 0)
            return server.port

        yield serve


def test_a_fault_is_retried_once_along_the_chain_within_a_budget(serve):
    asked = []

    def overloaded(request):
        asked.append(request)
        raise Unavailable("the cluster is overloaded")

    matching = RemoteMatching(f"127.0.0.1:{serve('matching', overloaded)}", Access())
    catalog = RemoteCatalog(f"127.0.0.1:{serve('catalog', matching.get_status)}", Access())
    for calls in range(1, 51):
        with pytest.raises(Unavailable, match="overloaded"):
            catalog.get_status(GetStatusRequest())
        assert calls > 10 or len(asked) == 2 * calls
    assert 63 <= len(asked) <= 65


def test_each_address_is_checked_against_its_own_certificate(serve, tmp_path):
    ca, addresses = authority(tmp_path), []
    for host, name in (("127.0.0.2", "IP:127.0.0.2"), ("localhost", "DNS:localhost")):
        cert, key = issued(ca, name)
        access = Access(tls_cert=cert, tls_key=key)
        port = serve("catalog", lambda _, host=host: Status(store=host), access, host)
        addresses.append(f"{host}:{port}")
    catalog = RemoteCatalog(",".join(addresses), Access(tls_ca=ca))
    stores = {catalog.get_status(GetStatusRequest()).store for _ in range(2)}
    assert stores == {"127.0.0.2", "localhost"}
    with pytest.raises(Unavailable):
        RemoteCatalog(f"127.0.0.1:{port}", Access(tls_ca=ca)).get_status(GetStatusRequest())


def test_a_stream_avoids_a_replica_that_has_gone(serve):
    gone = Server({}, "127.0.0.1", 0, Access(), 1)
    gone.stop(0)
    port = serve("catalog", lambda _: iter([ListFilesResponse()]))
    catalog = RemoteCatalog(f"127.0.0.1:{gone.port},127.0.0.1:{port}", Access())
    assert [len(list(catalog.list_files(ListFilesRequest()))) for _ in range(4)] == [1] * 4


@pytest.mark.slow
def test_a_frozen_replica_is_passed_over():
    def replica():
        return Served("run", "segmentation", "--grpc-port", 0)

    with replica() as first, replica() as second:
        remote = RemoteSegmentation(f"{first.grpc},{second.grpc}", Access())
        for _ in range(2):
            expected = remote.segment(SegmentRequest())
        first.process.send_signal(signal.SIGSTOP)
        try:
            for _ in range(40):
                with context.request("", 20):
                    assert remote.segment(SegmentRequest()) == expected
                time.sleep(0.1)
        finally:
            first.process.send_signal(signal.SIGCONT)
            remote.close()
