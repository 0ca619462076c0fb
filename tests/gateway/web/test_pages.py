"""The pages, in real Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from browsing import changing, click, drag, id_of, order
from helpers import ROOT, Served, cli, encoded, http, missing, save_scenes, scene

pytestmark = pytest.mark.slow
HOSTILE = "<img src=x onerror=alert(1)>.jpg"
TOKEN = "a-token-for-the-tests"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = save_scenes(tmp_path_factory.mktemp("photos"), 110)
    scene(0).resize((96, 64)).save(folder / HOSTILE)
    (folder / f"broken {HOSTILE}").write_bytes(b"no")
    return folder


@pytest.fixture(scope="module")
def site(photos, tmp_path_factory):
    with Served("serve", photos, "--data", tmp_path_factory.mktemp("data")) as server:
        yield server.indexed().url


def open_first(page, site):
    page.goto(site)
    page.locator(".similar").first.click()
    order(page)


@pytest.mark.parametrize("base", ["", "/photos"])
def test_upload_select_weigh_follow_and_go_back(page, photos, tmp_path, base):
    with Served("serve", photos, "--base-path", base) as server:
        uploads = []
        page.on(
            "request",
            lambda r: "multipart" in r.headers.get("content-type", "") and uploads.append(r),
        )
        page.goto(server.indexed().url)
        assert page.url.rstrip("/").endswith(base)
        page.set_input_files(
            "#upload input[type=file]",
            {"name": HOSTILE, "mimeType": "image/png", "buffer": encoded(scene(500))},
        )
        whole = order(page)
        click(page, 0.97, 0.03)
        click(page, 0.97, 0.97)
        expect(page.locator(".region.on")).to_have_count(2)
        expect(page.locator(".hits li").first.locator(".overlay path")).to_have_count(2)
        inks = "paths => paths.map(path => getComputedStyle(path).stroke).sort()"
        assert page.locator(".region.on").evaluate_all(inks) == page.locator(
            ".hits li:first-child path"
        ).evaluate_all(inks)
        by_regions = order(page)
        changing(page, lambda: page.locator("#query [name='w.color']").fill("0"))
        weighed = order(page)
        assert whole != by_regions != weighed
        page.locator(".hits .why").first.click()
        page.wait_for_url(re.compile(f"image={weighed[0]}&at="))
        expect(page.locator(".region.on")).to_have_count(1)
        page.go_back()
        expect(page.locator(".region.on")).to_have_count(2)
        assert (order(page), page.locator("#query [name='w.color']").input_value()) == (
            weighed,
            "0",
        )
        changing(page, page.go_back)
        expect(page.locator(".region.on")).to_have_count(1)
        assert len(uploads) == 1


def test_a_search_has_a_url_that_survives_a_reload_and_the_keyboard_works(page, site):
    open_first(page, site)
    page.locator(".chip input").nth(1).focus()
    changing(page, lambda: page.keyboard.press("Space"))
    page.keyboard.press("Tab")
    changing(page, lambda: page.keyboard.press("ArrowRight"))
    changing(page, page.get_by_label("Show results as regions").check)
    before = order(page)
    page.reload()
    assert order(page) == before
    assert page.locator(".choice:has(.chip :checked) [type=range]").input_value() == "1.1"
    expect(page.locator(".hits img").first).to_have_attribute("src", re.compile("regions.svg"))
    changing(page, page.get_by_role("button", name="Next page").click)
    assert not set(order(page)) & set(before)


def test_a_stale_reply_never_replaces_a_newer_one(page, site):
    open_first(page, site)
    click(page, 0.5, 0.97)
    held = []
    page.route(re.compile("w.color=0&"), lambda route: held.append((route, route.fetch())))
    page.locator("#query [name='w.color']").fill("0")
    while not held:
        page.wait_for_timeout(20)
    changing(page, lambda: page.locator("#query [name='w.color']").fill("4"))
    newest = order(page)
    held[0][0].fulfill(response=held[0][1])
    page.wait_for_timeout(200)
    assert order(page) == newest


def test_methods_boxes_joining_and_ruling_out(page, site):
    open_first(page, site)
    automatic = order(page)
    changing(page, lambda: page.select_option("[name=method]", "btc"))
    assert order(page) != automatic
    changing(page, lambda: page.select_option("[name=space]", "hsv"))
    expect(page.locator("#results .notice")).to_contain_text("reindex --btc-spaces hsv")
    click(page, 0.97, 0.03)
    click(page, 0.97, 0.97)
    changing(page, page.locator("#join").click)
    expect(page.locator("path.drawn.on")).to_have_count(1)
    drag(page, (0.2, 0.2), (0.6, 0.7))
    expect(page.locator("rect.drawn.on")).to_have_count(1)
    expect(page.locator(".hits li:first-child .why")).to_have_count(2)
    changing(page, page.get_by_label("Rule out box").check)
    expect(page.locator("#stage .on.out")).to_have_count(1)


def test_painting(page, site):
    page.goto(site)
    page.get_by_role("link", name="Paint").click()
    page.locator("#brush").fill("#2040e0")
    click(page, 0.5, 0.2)
    blue = order(page)
    page.locator("#brush").fill("#e0d040")
    drag(page, (0.1, 0.6), (0.9, 0.95))
    changing(page, page.locator("#add-color").click)
    assert (
        page.locator(".blob.on").count(),
        page.locator(".hits li:first-child .why").count(),
    ) == (2, 3)
    assert order(page) != blue


@pytest.mark.parametrize(
    "event",
    [
        "new DragEvent('drop', {dataTransfer: files",
        "new ClipboardEvent('paste', {clipboardData: files",
    ],
)
def test_dropping_and_pasting(page, site, event):
    page.goto(site)
    script = "bytes => { const files = new DataTransfer(); files.items.add(new File([new Uint8Array(bytes)], 'a'));"
    page.evaluate(
        f"{script} document.body.dispatchEvent({event}, bubbles: true}})) }}",
        list(encoded(scene(3), "JPEG")),
    )
    expect(page.locator("#same .file, .hits .file").first).to_have_text("scene-3.jpg")
    page.go_back()
    expect(page.locator("#grid")).to_be_visible()


def test_a_bad_upload_gets_a_plain_message(page, site):
    page.goto(site)
    page.set_input_files(
        "#upload input[type=file]", {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": b"no"}
    )
    expect(page.get_by_role("alert")).to_contain_text("not a picture")
    assert "400" in page.faults.pop()


def test_search_works_without_javascript(browser, site, photos):
    page = browser.new_page(java_script_enabled=False)
    page.goto(site)
    page.set_input_files("#upload input[type=file]", photos / "scene-9.jpg")
    page.locator("#upload button").click()
    expect(page.locator("#same .file").first).to_have_text("scene-9.jpg")
    page.locator(".chip input").first.check()
    page.locator(".controls > button").click()
    expect(page.locator(".hits .why")).to_have_count(40)
    page.locator(".hits .pick").first.check()
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 2
    page.get_by_role("searchbox").first.fill("scene 7")
    page.get_by_role("button", name="Find").click()
    expect(page.locator("#total")).to_have_text("1 of 111 pictures")


def test_names_stay_text_and_duplicates_are_shown(page, site):
    page.goto(f"{site}/duplicates")
    expect(page.locator(".copies li")).to_contain_text(["Best copy", HOSTILE])
    page.locator(".copies a").nth(1).click()
    expect(page.locator("h1")).to_have_text(HOSTILE)
    page.get_by_role("link", name="Search from this picture").click()
    page.goto(f"{site}/search?image={id_of(site, 'scene+1')}&words=onerror")
    expect(page.locator(".hits .file").first).to_have_text(HOSTILE)
    page.locator(".hits .open").click()
    expect(page.locator("dialog h2")).to_have_text(HOSTILE)
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Status").click()
    expect(page.locator("td").first).to_contain_text(f"broken {HOSTILE}")
    assert not page.locator("img[src=x]").count()


def test_an_empty_collection_says_what_to_do_then_fills_by_itself(page, photos, tmp_path):
    with Served("serve", "--token", TOKEN) as server:
        page.goto(server.ready().url + "/?order=indexed")
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator(".empty")).to_contain_text("intarsia index")
        cli(
            "index",
            shutil.copytree(photos, tmp_path / "copy", ignore=lambda *_: [f"broken {HOSTILE}"]),
        )
        expect(page.locator("#total")).to_have_text("111 pictures", timeout=20_000)
        page.get_by_role("link", name="Next page").click()
        expect(page.locator(".grid li")).to_have_count(15)
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()


@pytest.mark.parametrize(("scheme", "width"), [("light", 1300), ("dark", 380)])
def test_axe_finds_nothing_serious_and_nothing_overflows(page, site, scheme, width):
    axe = ROOT / ".tools/node_modules/axe-core/axe.min.js"
    if not axe.exists():
        missing("axe-core is not installed; see .ci/run")
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})
    image = page.request.get(f"{site}/index.json").json()["images"][0]["id"]
    searches = [
        f"image={image}&method=btc&words=scene",
        f"image={image}&at=0,0&at=1,1&not_box=0,0,.5,.5",
        "paint=ff0000,.5,.5",
    ]
    for path in [
        "",
        f"images/{image}",
        "status",
        "duplicates",
        "sign-in",
        "?#preview",
        "?#review",
        "?#adjust",
        "?min_taken=2020&max_taken=2019",
        *(f"search?{s}" for s in searches),
    ]:
        page.goto("about:blank")
        page.goto(f"{site}/{path}")
        if "#" in path:
            page.locator(".pick").first.check()
            page.locator(
                {"preview": ".open", "review": "#review", "adjust": ".similar"}[path[2:]]
            ).first.click()
            if path == "?#adjust" and width < 800:
                page.locator(".adjust").click()
            page.locator("dialog[open], #results").first.wait_for()
        page.evaluate(axe.read_text())
        found = page.evaluate("axe.run({preload: false})")["violations"]
        assert [
            (path, v["id"], v["nodes"][0]["html"])
            for v in found
            if v["impact"] in ("serious", "critical")
        ] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path


def test_what_is_away_is_marked_and_can_be_forgotten(page, tmp_path):
    cli("index", card := save_scenes(tmp_path / "card", 3), save_scenes(tmp_path / "home", 2, 10))
    card.rename(tmp_path / "unplugged")
    cli("index", card, code=1)
    with Served("serve") as server:
        page.goto(server.ready().url)
        expect(page.locator(".grid .away")).to_have_count(3)
        page.locator("li:not(:has(.away)) .similar").first.click()
        expect(page.locator(".hits .away")).to_have_count(3)
        page.get_by_role("link", name="Status").click()
        expect(page.locator(".absence")).to_contain_text(
            "is missing, so 3 pictures are kept as away"
        )
        page.get_by_role("button", name="Forget them").click()
        expect(page.locator(".absence")).to_have_count(0)
        page.goto(server.url)
        expect(page.locator(".grid li")).to_have_count(2)


def test_back_shows_nothing_private_after_signing_out(browser, scenes):
    with Served("serve", scenes, "--token", TOKEN) as server, browser.new_context() as context:
        page = context.new_page()
        page.goto(server.indexed({"Authorization": f"Bearer {TOKEN}"}).url)
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_role("button", name="Sign in").click()
        image = page.locator(".grid img").first.get_attribute("src").removesuffix("/thumbnail")
        visited = [f"{image}/original", f"{image}/thumbnail", "/status.json", "/status"]
        for path in (*visited, "/"):
            assert page.goto(server.url + path).status == 200
        page.get_by_role("button", name="Sign out").click()
        page.get_by_label("Token").wait_for()
        for _ in visited:
            page.go_back()
            expect(page.locator("body")).to_contain_text(re.compile("Sign in|UNAUTHENTICATED"))
            expect(page.locator("html")).not_to_contain_text(str(scenes))


def test_marks_change_the_results_and_live_in_the_url(served, page):
    image = http(f"{served.url}/api/v1/images").json["images"][0]["id"]
    page.goto(f"{served.url}/search?image={image}&at=0.5,0.02")
    wrong, right = (page.locator(".hits li").nth(n).get_attribute("data-id") for n in (1, 9))
    page.locator(f"[data-id='{wrong}'] [name=unlike]").click()
    expect(page.locator(f"[data-id='{wrong}']")).to_have_count(0)
    page.locator(f"#like-{right}").check()
    expect(page.locator(".marks h2")).to_have_text("2 marked")
    assert f"like={right}:" in page.url and f"unlike={wrong}:" in page.url
    page.reload()
    expect(page.locator(f"#like-{right}")).to_be_checked()
    page.locator(".marks .wrong input").click()
    expect(page.locator(f"[data-id='{wrong}']")).to_have_count(1)
    page.get_by_role("button", name="Clear marks").click()
    expect(page.locator(".marks")).to_have_count(0)


def test_words_without_their_model_say_how_to_add_it_and_still_find_names(served):
    body = http(f"{served.url}/search?q=scene+7").body.decode()
    assert "intarsia reindex --model siglip" in body and 'alt="scene-7.jpg"' in body
