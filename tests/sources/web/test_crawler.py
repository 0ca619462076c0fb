"""Crawls of sites that these tests serve on loopback."""

import gzip
import itertools
import signal
import subprocess
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from yarl import URL

from helpers import INTARSIA, addresses, cli, encoded, eventually, missing, names, need, scene
from intarsia.client import Client, CrawlRules, Filter, Query
from intarsia.sources.web import fetcher, pages, politeness, sitemaps, urls
from sites import Reply, Site, showing

QUICK = CrawlRules(delay=0, timeout=2)


@pytest.fixture(autouse=True)
def short_back_off(monkeypatch):
    monkeypatch.setattr(politeness, "_FIRST_BACK_OFF", 0.01)


@pytest.fixture
def site():
    with Site() as site:
        yield site


def sitemap(*entries, tag="urlset"):
    spaces = 'xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:i="http://www.google.com/schemas/sitemap-image/1.1"'
    return f'<?xml version="1.0"?><{tag} {spaces}>{"".join(entries)}</{tag}>'.encode()


def test_every_way_to_show_a_picture(any_store, site):
    wanted = [
        "plain",
        "w_800,h_1",
        "source",
        "lazy",
        "linked",
        "og",
        "base/based",
        "moved",
        "mapped",
        "listed",
        "download",
        "noscript",
        "%C3%A9",
    ]
    site.pictures(*(f"/{name}.jpg" for name in wanted), "/400.jpg", "/2000.jpg", "/fallback.jpg")
    site.paths |= {
        "/robots.txt": f"Sitemap: {site.url}/index.xml",
        "/index.xml": sitemap(f"<sitemap><loc>{site.url}/map.xml.gz</loc></sitemap>", tag="sitemapindex"),
        "/map.xml.gz": gzip.compress(sitemap(
            f"<url><loc>{site.url}/orphan</loc><i:image><i:loc>{site.url}/listed.jpg</i:loc><i:caption>Zebra</i:caption></i:image></url>"
        )),
        "/orphan": showing("mapped.jpg"),
        "/": """<title>Harbour &amp; ships</title><meta property="og:image" content="/og.jpg">
            <img src="plain.jpg#part" alt="A red sail"><img src="icon.png"><img src="logo.svg">
            <img src="400.jpg" srcset="400.jpg 400w,w_800,h_1.jpg 800w, 2000.jpg 2000w">
            <picture><source type="image/jxl" srcset="no.jxl 900w"><source srcset="source.jpg"><img src="fallback.jpg"></picture>
            <img src="data:image/gif;base64,R0lG" data-src="lazy.jpg"><noscript><img src="noscript.jpg"></noscript>
            <a href="linked.jpg">large</a><a href="/get?id=1">get</a><a href="old">old</a><a href="a/../sub/page">sub</a>
            <a href="latin">latin</a><a href="mailto:a@b.c">mail</a><a href="http://[bad">bad</a><a href="a.zip">zip</a>""",
        "/icon.png": encoded(scene(0, (32, 32))),
        "/get?id=1": Reply(status=302, headers={"Location": "/download.jpg"}),
        "/download.jpg": Reply(site.paths["/download.jpg"], headers={"Content-Type": "image/jpeg"}),
        "/old": Reply(status=301, headers={"Location": "/new/place"}),
        "/new/place": showing("../moved.jpg"),
        "/sub/page": '<base href="/base/">' + showing("based.jpg"),
        "/latin": Reply('<meta charset="latin1"><title>Café</title><img src="é.jpg">'.encode("latin1"), headers={"Content-Type": "text/html"}),
    }  # fmt: skip
    report = any_store.crawl(site.url, rules=QUICK)
    expected = ["get?id=1" if name == "download" else f"{name}.jpg" for name in wanted]
    assert (addresses(any_store, site.url), report.failed) == (sorted(expected), 0)
    assert not {"/400.jpg", "/2000.jpg", "/no.jxl", "/fallback.jpg", "/logo.svg", "/a.zip"} & set(
        site.asked
    )
    assert all(agent.startswith("Intarsia/") for agent in site.agents)
    for words, name in {
        "harbour sail": "plain.jpg",
        "cafe": "%C3%A9.jpg",
        "zebra": "listed.jpg",
    }.items():
        assert names(any_store.search(Query(filter=Filter(words=words)))) == [name]
    (image,) = any_store.images(Filter(words="sail"))
    assert (image.locations[0].page.url, image.locations[0].page.title) == (
        f"{site.url}/",
        "Harbour & ships",
    )

    site.log.clear()
    assert any_store.crawl(site.url, rules=QUICK).unchanged == len(wanted)
    assert [path for path, status, _ in site.log if status == 200] == ["/robots.txt"]


def test_nothing_forbidden_is_fetched_and_the_rate_is_held(client, site):
    site.pictures("/ok.jpg", "/private/open.jpg", "/shown.jpg", "/tagged.jpg", "/other.jpg")
    site.paths["/tagged.jpg"] = Reply(
        site.paths["/tagged.jpg"], headers={"X-Robots-Tag": "intarsia: noindex"}
    )
    links = ["/private/a", "/a.php?x=1", "/noindex", "/nofollow", "/header", "/trick", "/others"]
    site.paths |= {
        "/robots.txt": "\ufeffUser-agent: *\nDisallow: /\n\nUser-agent: intarsia\nDisallow: /private/\nAllow: /private/open*\nDisallow: /*.php\nCrawl-delay: 0.08",
        "/": showing("ok.jpg", "private/no.jpg", "private/open.jpg", "tagged.jpg") + '<a rel="x nofollow" href="/no1">' + "".join(f'<a href="{to}">' for to in links),
        "/noindex": '<meta name="ROBOTS" content="noindex">' + showing("no2.jpg"),
        "/nofollow": '<meta name="robots" content="nofollow"><a href="/no3"></a><a href="no4.jpg"></a>' + showing("shown.jpg"),
        "/header": Reply(showing("no5.jpg"), headers={"X-Robots-Tag": "max-snippet: 5, noimageindex"}),
        "/others": Reply(showing("other.jpg"), headers={"X-Robots-Tag": "googlebot: noindex, nofollow"}),
        "/trick": Reply(status=302, headers={"Location": "/private/b"}),
    }  # fmt: skip
    client.crawl(site.url, rules=QUICK)
    assert addresses(client, site.url) == ["ok.jpg", "other.jpg", "private/open.jpg", "shown.jpg"]
    assert set(site.asked) - site.paths.keys() == {"/sitemap.xml"}
    assert min(np.diff([moment for _, _, moment in site.log])) >= 0.08


def test_retry_after_is_obeyed(client, site):
    replies = iter([Reply(status=429, headers={"Retry-After": "1"}), encoded(scene(1))])
    site.paths |= {"/": showing("a.png"), "/a.png": lambda _: next(replies)}
    assert client.crawl(site.url, rules=QUICK).indexed == 1
    assert site.log[-1][2] - site.log[-2][2] >= 1


def test_only_a_picture_that_is_gone_or_withdrawn_leaves(any_store, site):
    given_up = threading.Event()

    def silence(_):
        given_up.wait(60)
        return b""

    every = ["404", "410", "500", "slow", "notice", "edited", "unlinked", "withdrawn", "retitled"]
    site.pictures(*(f"/{name}.jpg" for name in every))
    site.paths |= {
        "/": showing(*(f"{n}.jpg" for n in every if n != "withdrawn")) + '<a href="p">',
        "/p": showing("withdrawn.jpg"),
    }
    any_store.crawl(site.url, rules=QUICK)
    mended = dict(site.paths)
    site.paths |= {f"/{code}.jpg": Reply(status=code) for code in (404, 410, 500)}
    site.paths |= {
        "/slow.jpg": silence,
        "/notice.jpg": "Closed for now",
        "/edited.jpg": encoded(scene(7)),
    }
    site.paths |= {
        "/": '<img src="retitled.jpg" alt="walrus"><img src="edited.jpg"><a href="p">',
        "/p": '<meta name="robots" content="none">' + site.paths["/p"],
    }
    report = any_store.crawl(site.url, rules=replace(QUICK, timeout=1))
    given_up.set()
    left = sorted(f"{name}.jpg" for name in every[2:] if name not in ("withdrawn", "unlinked"))
    assert (addresses(any_store, site.url), report.indexed, report.gone) == (left, 1, 4)
    assert names(any_store.search(Query(filter=Filter(words="walrus")))) == ["retitled.jpg"]
    assert any_store.status().failed == 3

    site.paths, site.log = {"*": Reply(status=503)}, []
    assert "nothing of it was removed" in any_store.crawl(site.url, rules=QUICK).warnings[0]
    assert (addresses(any_store, site.url), set(site.asked)) == (left, {"/robots.txt"})
    site.paths = mended
    any_store.crawl(site.url, rules=QUICK)
    assert (any_store.status().images, any_store.status().failed) == (len(every), 0)
    assert any_store.remove(site.url) == len(every)
    assert "was removed" in any_store.crawl(site.url, rules=QUICK).warnings[0]


def test_other_private_hosts_are_refused_unless_named(client, site):
    with Site() as other:
        other.pictures("/a.jpg", "/b.jpg")
        by_name = other.url.replace("127.0.0.1", "localhost")
        site.paths["/"] = (
            showing(f"{other.url}/a.jpg", f"{by_name}/a.jpg", "hop.jpg")
            + f'<a href="{other.url}/">'
        )
        site.paths["/hop.jpg"] = Reply(status=307, headers={"Location": f"{other.url}/b.jpg"})
        client.crawl(site.url, rules=QUICK)
        assert other.log == []
        assert ["private address" in file.reason for file in client.skipped()] == [True] * 3
        assert client.crawl(site.url, rules=replace(QUICK, allow_private=[other.host])).indexed == 2
        assert sorted(other.asked) == ["/a.jpg", "/b.jpg", "/robots.txt"]


def test_which_addresses_are_public():
    private = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 :: ::1 fe80::1%eth0 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: ::10.0.0.1"
    assert not any(map(urls.is_public, private.split()))
    assert all(map(urls.is_public, ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34"]))


def test_traps_end(client, site, monkeypatch):
    def drip():
        while True:
            time.sleep(0.05)
            yield b"x"

    monkeypatch.setattr(fetcher, "IMAGE", fetcher.Wanted(10**6))
    site.pictures("/ok.jpg")
    site.paths |= {
        "/": showing("drip.jpg", "bomb.jpg", "loop.jpg", "file.jpg") + '<a href="endless"></a><a href="day/0"></a>' + "<div>" * 50_000 + showing("ok.jpg"),
        "/sitemap.xml": gzip.compress(b" " * (sitemaps.MAX_SITEMAP_BYTES + 1), 1),
        "/endless": lambda _: Reply(itertools.repeat(b"<p>" * 50_000), headers={"Content-Type": "text/html"}),
        "/drip.jpg": lambda _: Reply(drip()),
        "/bomb.jpg": Reply(gzip.compress(bytes(10**7)), headers={"Content-Encoding": "gzip"}),
        "/loop.jpg": Reply(status=302, headers={"Location": "/loop.jpg"}),
        "/file.jpg": Reply(status=302, headers={"Location": "file:///etc/passwd"}),
        "*": lambda path: f'<a href="{path}1"></a><a href="{path}2"></a>' if "day" in path else Reply(status=404),
    }  # fmt: skip
    report = client.crawl(site.url, rules=replace(QUICK, max_pages=30, timeout=0.5))
    assert (report.indexed, report.failed, report.pages) == (1, 4, 30)
    site.log.clear()
    client.crawl(f"{site.url}/day/0", rules=replace(QUICK, depth=2, exclude=["*/day/02", "*.jpg"]))
    assert sorted(p for p in site.asked if "day" in p) == [
        "/day/0",
        "/day/01",
        "/day/011",
        "/day/012",
    ]


def test_any_markup_gives_only_web_urls():
    random, base = np.random.default_rng(0), URL("http://site.test/a/")
    pieces = [
        '<img src="',
        '<a href="',
        '<base href="',
        '<img srcset="',
        '">',
        '">',
        "//",
        "http:",
        "javascript:",
        "[",
        "é",
        "%",
        ":99999",
        "..",
        "\0",
        " 2x,",
        "@",
        "a.jpg",
        "\n",
        "\\",
        "xn--",
    ]
    found = 0
    for _ in range(1500):
        contents = pages.read_page(
            base, "".join(random.choice(pieces, 12)).encode(), "text/html", []
        )
        for url in [*contents.pages, *(image for image, _, _ in contents.images)]:
            found += 1
            assert url.startswith("http://") and url.isascii() and URL(url, encoded=True).host
    assert found > 200


def test_index_takes_urls_and_lists_of_them(site, tmp_path):
    site.pictures("/a.jpg", "/b.jpg")
    (tmp_path / "list").write_text(
        f"\ufeff# mine\r\n{site.url}/b.jpg\r\n\r\n{site.url}/gone.jpg\r\n"
    )
    listed = ["index", "--urls", tmp_path / "list", "--delay", "0"]
    assert "private address" in cli(*listed, code=1).stderr
    done = cli(*listed, f"{site.url}/a.jpg", code=1)
    assert (done.stdout, "gone.jpg: answers HTTP 404" in done.stderr) == (
        "2 indexed, 1 failed\n",
        True,
    )
    assert "1.000" in cli("search", f"{site.url}/a.jpg").stdout


@pytest.mark.slow
def test_a_killed_crawl_resumes_to_the_same_collection(site, tmp_path):
    for n in range(60):
        site.pictures(f"/{n}.jpg")
        site.paths[f"/p{n}"] = (
            f'<title>{n}</title><a href="p{2 * n + 1}"></a><a href="p{2 * n + 2}"></a>'
            + showing(f"{n}.jpg", f"{n * 7 % 60}.jpg")
        )
    command = ["crawl", f"{site.url}/p0", "--delay", "0.01", "--data"]
    cli(*command, tmp_path / "through")
    site.log.clear()
    for requests in (20, 70, 120):
        process = subprocess.Popen([INTARSIA, *command, tmp_path / "resumed"])
        eventually(lambda requests=requests: len(site.log) >= requests)
        process.send_signal(signal.SIGKILL)
        process.wait()
    cli(*command, tmp_path / "resumed")
    assert site.asked.count("/p0") == 1
    with Client.open(tmp_path / "through") as through, Client.open(tmp_path / "resumed") as resumed:
        held = [
            {i.id: [(at.address, at.page) for at in i.locations] for i in c.images()}
            for c in (through, resumed)
        ]
    assert (len(held[0]), held[0]) == (60, held[1])


@pytest.mark.slow
def test_a_real_site_gives_the_pictures_that_wget_finds(client, tmp_path):
    from nginx import served_by_nginx

    manual = Path("/usr/share/doc/sqlite3")
    if not (manual / "index.html").exists():
        missing("Debian's sqlite3-doc is not installed")
    need("wget", "nginx")
    with served_by_nginx(manual) as url:
        subprocess.run(["wget", "--mirror", "-q", "-nH", "-P", tmp_path, url], check=False)
        # Its pages name other hosts, which a test must not call.
        elsewhere = ["https://*", "http://[!1]*"]
        client.crawl(url, rules=replace(QUICK, min_side=0, timeout=30, exclude=elsewhere))
    mirrored = {
        str(p.relative_to(tmp_path))
        for p in tmp_path.rglob("*")
        if p.suffix.lower() in Image.registered_extensions() and p.suffix != ".pdf"
    }
    assert len(mirrored) > 20
    assert set(addresses(client, url)) == mirrored


@pytest.mark.parametrize(
    "wall",
    [
        Reply("Checking your browser", 403, {"X-Robots-Tag": "noindex"}),
        Reply("Closed for now", 200, {"X-Robots-Tag": "noindex"}),
        Reply(status=302, headers={"Location": "/login"}),
    ],
    ids=["firewall", "notice", "sign-in"],
)
def test_a_wall_in_front_of_a_site_removes_nothing(client, site, wall):
    site.pictures("/a.jpg")
    site.paths |= {"/": showing("a.jpg"), "/robots.txt": "User-agent: *\nDisallow: /login"}
    client.crawl(site.url, rules=QUICK)
    site.paths |= {"/": wall, "/a.jpg": wall}
    client.crawl(site.url, rules=QUICK)
    assert client.status().images == 1


def test_what_real_sites_do(client, site):
    site.pictures("/1.jpg", "/2.jpg", "/3.jpg")
    broken = {f"/en/a{n}": Reply(status=500) for n in range(8)}
    lazy = '<img data-src="/1.jpg" src="/p.gif" srcset="/p.gif"><img data-src="/a_{width}x.jpg" src="/2.jpg">'
    refresh = '<meta http-equiv="refresh" content="0; URL=/en/">'
    site.paths |= broken | {
        "/": Reply(status=302, headers={"Location": "/start"}),
        "/start": Reply(refresh, headers={"Content-Security-Policy": "x" * 9000}),
        "/en/": "".join(f'<a href="{path}"></a>' for path in [*broken, "z"]) + lazy,
        "/en/z": showing("/3.jpg"),
    }
    rules = replace(QUICK, include=["/en/*"])
    assert client.crawl(site.url, rules=rules).summary() == "3 indexed, 11 pages tried"
    site.paths["/robots.txt"] = "User-agent: *\nDisallow: /en/z"
    client.crawl(site.url, rules=rules)
    assert addresses(client, site.url) == ["1.jpg", "2.jpg"]
    dated = "unavailable_after: 25 Jun 2030, 15:00:00 PST, noindex"
    assert "noindex" in politeness.robot_rules([dated])


def test_a_site_remembers_its_exclusions(any_store, site):
    site.pictures("/a.jpg", "/staff/b.jpg")
    site.paths["/"] = showing("a.jpg", "staff/b.jpg")
    any_store.crawl(site.url, rules=QUICK)
    assert any_store.crawl(site.url, rules=replace(QUICK, exclude="/staff/*")).gone == 1
    any_store.crawl(site.url, rules=QUICK)
    assert addresses(any_store, site.url) == ["a.jpg"]
    any_store.unexclude("/staff/*", site.url)
    assert any_store.crawl(site.url, rules=QUICK).indexed == 1


def test_crawl_every_goes_on_and_follows_changes(site, tmp_path):
    site.pictures("/a.jpg", "/b.jpg")
    site.paths["/"] = showing("a.jpg")
    command = [INTARSIA, "crawl", site.url, "--every", "1s", "--delay", "0", "--data", tmp_path]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as crawler,
        Client.open(tmp_path) as client,
    ):
        try:
            assert crawler.stdout.readline().startswith("1 indexed")
            site.paths |= {"/": showing("b.jpg"), "/a.jpg": Reply(status=404)}
            eventually(lambda: addresses(client, site.url) == ["b.jpg"])
        finally:
            crawler.send_signal(signal.SIGINT)
        assert crawler.wait(60) == 130
