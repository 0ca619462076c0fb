"""What answers at --elasticsearch, and whom it is signed by."""

import contextlib
import ssl

import pytest

from certificates import authority, issued
from intarsia.errors import InvalidArgument, Unavailable
from intarsia.matching.stores.elastic.cluster import Cluster
from intarsia.matching.stores.elastic.settings import ElasticSettings
from sites import Reply, Site

JSON = {"Content-Type": "application/json"}


def info(url, **settings):
    with (
        contextlib.closing(Cluster(ElasticSettings(url, **settings))) as cluster,
        cluster.client() as client,
    ):
        return client.info().body


@pytest.mark.parametrize("reply", ["<p>It works", Reply(b"{}", headers=JSON), Reply(status=406)])
def test_another_server_is_named_as_one(reply):
    with Site() as site, pytest.raises(Unavailable, match="is not Elasticsearch"):
        site.paths["/"] = reply
        info(site.url)


def test_an_authority_without_key_usage_is_trusted_and_no_other(tmp_path):
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(
        *issued(ca := authority(tmp_path), "IP:127.0.0.1")
    )
    with Site(tls) as site:
        site.paths["/"] = Reply(b'{"a": 1}', headers=JSON | {"X-Elastic-Product": "Elasticsearch"})
        assert info(site.url, ca=ca) == {"a": 1}
        with pytest.raises(Unavailable, match="mismatch"):
            info(site.url.replace("127.0.0.1", "localhost"), ca=ca)
        with pytest.raises(InvalidArgument, match="no certificate"):
            info(site.url, ca=ca.with_suffix(".key"))
        with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            info(site.url, ca=authority(tmp_path))
