"""Large, endless, forgetful and guarded sites."""

import dataclasses
import itertools
import random
import time

import pytest
from yarl import URL

from helpers import addresses, encoded, scene
from intarsia.client import CrawlRules, Filter
from intarsia.errors import InvalidArgument
from intarsia.sources.web import fetcher, pages
from intarsia.v1.collection_pb2 import PutSourceRequest, Source
from sites import Reply, Site, showing

QUICK = CrawlRules(delay=0)


@pytest.fixture
def site():
    with Site() as site:
        yield site


def crawl(client, site, **rules):
    site.log = []
    return client.crawl(site.url, rules=dataclasses.replace(QUICK, **rules))


def links(*paths):
    return "".join(f'<a href="{path}">x</a>' for path in paths)


def test_a_large_site_is_finished_over_rounds(client, site):
    site.paths["/"] = links(*(f"/p{n}.php" for n in range(14)))
    for n in range(14):
        site.paths[f"/p{n}.php"] = showing(f"/{n}.jpg")
        site.pictures(f"/{n}.jpg")
    for count, left in ((4, 10), (9, 5), (14, 0)):
        report = crawl(client, site, max_pages=5)
        assert client.status().images == count and len([p for p in site.asked if "php" in p]) <= 5
        assert [f"{left} more found" in remark for remark in report.remarks] == [True] * bool(left)
    assert crawl(client, site, max_pages=5).unchanged == 4 and "/" in site.asked


def test_an_endless_calendar_starves_nothing_and_the_start_is_read_again(client, site):
    days = itertools.count()
    site.paths |= {
        "/": links("/calendar/0", "/works/a"),
        "/works/a": links("/works/b"),
        "/works/b": links("/works/c"),
    }
    site.paths["*"] = lambda path: (
        links(*(f"/calendar/{next(days)}" for _ in range(30)))
        if "calendar" in path
        else Reply(status=404)
    )
    site.paths["/works/c"] = showing("/c.jpg")
    site.pictures("/c.jpg", "/news.jpg")
    crawl(client, site, max_pages=40)
    assert addresses(client, site.url) == ["c.jpg"]
    site.paths["/"] += showing("/news.jpg")
    for _ in range(5):
        crawl(client, site, max_pages=5)
    assert addresses(client, site.url) == ["c.jpg", "news.jpg"]


def test_cookies_referers_backslashes_styles_feeds_and_our_version(client, site):
    def forum(path):
        session = f"{random.getrandbits(128):032x}"
        if "sid=" in site.headers[path].get("Cookie", ""):
            return links("/forum/a", "/forum/b")
        return Reply(
            links(f"/forum/a?sid={session}"), headers={"Set-Cookie": f"sid={session}; Path=/"}
        )

    with Site() as other:
        wanted = [
            f"/{n}.jpg"
            for n in (
                "inline",
                "block",
                "css/sheet",
                "imported",
                "back/slash",
                "rss",
                "atom",
                "enclosed",
            )
        ]
        site.pictures(*wanted, "/cursor.png", "/secret/x.jpg")
        other.pictures("/far.jpg")
        site.paths |= {
            "/robots.txt": "User-agent: Intarsia/1.0\nDisallow: /secret",
            "/": f"""<link rel=stylesheet href=css/a.css><link rel=alternate type=application/rss+xml href=rss>
                <link rel=alternate type=application/atom+xml href=atom><div style="background: red url(&quot;inline.jpg&quot;)">
                <style>@media print {{ a:hover {{ background-image: url( block.jpg ) }} }}</style><img src="back\\slash.jpg">
                {showing("/secret/x.jpg", f"{other.url}/far.jpg")}{links("/forum/")}""",
            "/css/a.css": b'@import "../b.css"; a{cursor:url(/cursor.png);background:image-set(url(sheet.jpg) 1x)} /* url(no.jpg) */',
            "/b.css": b"@font-face{src:url(f.woff)} b{background:url(imported.jpg),url(icon.svg)}",
            "/rss": b'<rss><channel><item><link>/one</link><enclosure url="/enclosed.jpg" type="image/jpeg"/></item></channel></rss>',
            "/atom": b'<feed xmlns="http://www.w3.org/2005/Atom"><entry><link rel="edit" href="/no"/><link href="/two"/></entry></feed>',
            "/one": showing("rss.jpg"), "/two": showing("atom.jpg"),
            **dict.fromkeys(("/forum/", "/forum/a", "/forum/b"), forum),
        }  # fmt: skip
        assert not crawl(client, site, allow_private=other.host).failed
        assert addresses(client) == sorted(
            [f"{other.url}/far.jpg", *(site.url + path for path in wanted)]
        )
        assert (site.headers["/inline.jpg"]["Referer"], other.headers["/far.jpg"]["Referer"]) == (
            f"{site.url}/",
            None,
        )
        assert sorted(path for path in site.asked if "forum" in path) == [
            "/forum/",
            "/forum/a",
            "/forum/b",
        ]
        assert crawl(client, site, allow_private=other.host).unchanged == len(wanted) + 1


def test_a_picture_leaves_with_its_page_but_never_on_doubt(client, site):
    site.pictures(*(f"/{name}.jpg" for name in "abcdef"))
    site.paths |= {
        "/": links("/b", "/c", "/d", "/shop/e") + '<img src="a.jpg" alt="zebra"><img src="f.jpg">'
    }
    site.paths |= {path: showing(f"/{path[-1]}.jpg") for path in ("/b", "/c", "/d", "/shop/e")}
    crawl(client, site)
    whole = dict(site.paths)
    for outage in (Reply(status=404), "<title>Closed for today</title>"):
        site.paths = {"*": outage, "/robots.txt": Reply(status=404)}
        assert (crawl(client, site).gone, client.status().images) == (0, 6)
    site.paths = whole | {
        "/": links("/d", "/shop/e") + showing("f.jpg"),
        "/c": Reply(status=404),
        "/d": Reply(status=403),
    }
    assert crawl(client, site).gone == 2
    assert addresses(client, site.url) == ["b.jpg", "d.jpg", "e.jpg", "f.jpg"]
    assert not list(client.images(Filter(words="zebra")))
    assert crawl(client, site, exclude="/shop/*").gone == 1


def test_no_outage_of_pages_or_styles_removes_pictures_that_are_still_served(client, site):
    site.pictures(*(f"/{n}.jpg" for n in range(8)), "/back.jpg", "/lazy.jpg")
    pictures = site.paths | {"/robots.txt": Reply(status=404)}
    site.paths |= {f"/p{n}": showing(f"/{n}.jpg") for n in range(8)}
    home = links(*(f"/p{n}" for n in range(8))) + '<p data-bg="url(lazy.jpg)">'
    site.paths["/"] = home + "<link rel=stylesheet href=a.css>"
    site.paths["/a.css"] = b'a{background:image-set("back.jpg" 1x type("image/jpeg"))}'
    whole = dict(site.paths)
    crawl(client, site)
    for outage in (Reply(status=404), "Back soon"):
        site.paths = pictures | {"*": outage}
        assert crawl(client, site).warnings
        for paths in (whole, site.paths, whole):
            site.paths = paths
            crawl(client, site, max_pages=4)
        assert client.status().images == 10
    site.paths = whole | {
        "/": home + "<link rel=stylesheet href=b.css>",
        "/b.css": Reply(status=403),
    }
    assert crawl(client, site).gone == 0
    site.paths["/b.css"] = b""
    assert crawl(client, site).gone == 1


def test_sessions_begun_at_once_do_not_trap_a_crawl(client, site):
    def page(path):
        session = f"{random.getrandbits(128):032x}"
        text = links(*(f"/p{n}?sid={session}" for n in range(12)))
        return Reply(text, headers={"Set-Cookie": f"sid={session}; Path=/"})

    site.paths = dict.fromkeys(["/", *(f"/p{n}" for n in range(12))], page)
    assert crawl(client, site).pages == 13


def test_a_proxy_is_used_and_private_addresses_are_still_refused(site, monkeypatch):
    site.paths["http://pictures.example/a.jpg"] = picture = encoded(scene(1))
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://user:secret@{site.host}")
    monkeypatch.setenv("no_proxy", "")
    assert fetcher.fetch_picture("http://pictures.example/a.jpg", "url") == picture
    with pytest.raises(InvalidArgument, match=r"the proxy does not let it through$"):
        fetcher.fetch_picture("https://pictures.example/a.jpg", "url")
    for host in (
        site.host,
        site.host.replace("127.0.0.1", "localhost"),
        site.host.replace("0.0.", ""),
    ):
        with pytest.raises(InvalidArgument, match="private address"):
            fetcher.fetch_picture(f"http://{host}/a.jpg", "url")
    assert site.asked == ["http://pictures.example/a.jpg"]


def test_the_status_holds_only_the_first_sites_and_any_can_be_removed(client, scenes):
    client.index(scenes / "scene-1.jpg")
    for n in range(120):
        origin = f"https://www.h{n:03}.example"
        source = Source(
            id=f"site:h{n:03}.example", kind="site", root=origin.encode(), address=origin
        )
        client.catalog.put_source(PutSourceRequest(source=source))
    assert (len(client.status().sources), client.status().more_sites) == (101, 20)
    assert client.remove(origin) == 0


def test_any_css_is_read_quickly():
    chance, found = random.Random(3), 0
    pieces = [
        "a{",
        "}",
        "(",
        ")",
        "url(",
        "background:",
        "x.jpg",
        '"',
        "\\",
        "/*",
        "*/",
        "@import ",
        ";",
        "[",
        "background:url(a.jpg);",
    ]
    for _ in range(300):
        css = "".join(
            piece * chance.choice([1, 1, 1, 1, 2000]) for piece in chance.choices(pieces, k=8)
        )
        started = time.process_time()
        found += len(pages.read_style(URL("http://a.example/"), css).images)
        assert time.process_time() - started < 2
    assert found > 20
