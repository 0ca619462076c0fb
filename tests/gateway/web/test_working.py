"""Picking, previews, filters, paint, messages and history, in real Chromium."""

import csv
import io
import re
import shutil
import zipfile

import pytest
from playwright.sync_api import expect

from browsing import changing, click, drag, firefox, id_of, order, spot, touch
from helpers import Served, cli, encoded, eventually, http, need, save_scenes, scene, shared
from nginx import behind_https

pytestmark = pytest.mark.slow
TOKEN = "a-token-for-the-tests"
OWNER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    save_scenes(folder / "2024" / "beach", 100)
    save_scenes(folder / "town", 6, 100)
    scene(200, (128, 192)).save(folder / "town" / "scene-1.jpg")
    scene(201, (150, 150)).save(folder / "town" / "=square.jpg")
    return folder


@pytest.fixture(scope="module")
def site(photos, tmp_path_factory):
    with Served("serve", photos, "--data", tmp_path_factory.mktemp("data")) as server:
        yield server.indexed().url


def search(page, site, more=""):
    page.goto(f"{site}/search?image={id_of(site, 'scene+5')}{more}")
    return order(page)


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).click()
    return download.value.path().read_bytes()


def main_path(page, url, example):
    """Filter, upload, point, preview, pick, download and search on."""
    page.goto(f"{url}/?prefix=beach")
    page.set_input_files("#upload input[type=file]", example)
    order(page)
    click(page, 0.5, 0.05)
    page.locator(".hits .open").first.click()
    expect(page.locator("dialog .overlay path")).to_have_count(1)
    page.wait_for_function("() => document.querySelector('dialog .large').naturalWidth")
    page.keyboard.press("p")
    page.get_by_role("link", name="Search from this picture").click()
    expect(page.locator(".active")).to_contain_text("beach")
    page.locator(".hits .pick").first.check()
    assert len(zipfile.ZipFile(io.BytesIO(downloaded(page, "Download ZIP"))).namelist()) == 2


def test_the_main_path_behind_nginx_with_https(page, photos, tmp_path):
    need("nginx", "openssl")
    with (
        Served("serve", photos, "--token", TOKEN, "--base-path", "/p") as server,
        behind_https(server.indexed(OWNER).url, tmp_path) as url,
    ):
        page.goto(url)
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("#total")).to_be_visible()
        assert page.context.cookies()[0]["secure"]
        main_path(page, url, photos / "town/scene-101.jpg")
        page.close()


def test_the_main_path_on_elasticsearch(page, photos, elastic):
    store = "--elasticsearch", elastic.url, "--elasticsearch-index", elastic.index
    with Served("serve", photos, *store) as server:
        main_path(page, server.indexed().url, photos / "town/scene-101.jpg")


@pytest.mark.model
def test_the_main_path_with_the_default_models(page, tmp_path, monkeypatch):
    monkeypatch.delenv("INTARSIA_MODEL")
    for name in ("beach", "buses"):
        (tmp_path / name).mkdir()
        for photo in sorted((shared("wang") / name).iterdir())[:8]:
            shutil.copyfile(photo, tmp_path / name / photo.name)
    cli("index", tmp_path)
    with Served("serve") as server:
        main_path(page, server.ready().url, shared("wang") / "beach/150.jpg")
        page.get_by_label("Describe a picture").fill("sand below")
        page.keyboard.press("Enter")
        expect(page.locator(".choice.thing")).to_have_count(1)
        expect(page.locator(".summary")).to_contain_text("from 8 pictures")
        held = []
        page.route("**/search?*", lambda route: held.append(route), times=1)
        page.get_by_label("Add things in words").fill("people")
        page.keyboard.press("Enter")
        while not held:
            page.wait_for_timeout(20)
        page.locator("[name='w.semantic']").fill("2")
        expect(page.locator(".choice.thing")).to_have_count(2)
        expect(page.get_by_label("Add things in words")).to_be_empty()


def test_a_selection_lasts_and_is_handed_over(page, site, photos):
    page.goto(f"{site}/?words=scene+1")
    page.locator(".pick").first.focus()
    page.keyboard.press("Space")
    page.locator(".pick").last.click(modifiers=["Shift"])
    page.goto(f"{site}/?orientation=square")
    page.get_by_role("button", name="Pick all").click()
    page.reload()
    expect(page.locator("#picked")).to_have_text("3 picked")
    expect(page.locator(".pick")).to_be_checked()
    paths = [photos / p for p in ("2024/beach/scene-1.jpg", "town/scene-1.jpg", "town/=square.jpg")]
    with zipfile.ZipFile(io.BytesIO(downloaded(page, "Download ZIP"))) as archive:
        assert archive.namelist() == ["scene-1.jpg", "scene-1 (2).jpg", "=square.jpg"]
        assert set(map(archive.read, archive.namelist())) == {p.read_bytes() for p in paths}
    table = csv.DictReader(io.StringIO(downloaded(page, "CSV").decode("utf-8-sig")))
    assert {row["address"] for row in table} == set(map(str, paths))
    page.get_by_role("button", name="Copy paths").click()
    expect(page.locator("#message")).to_have_text("Paths copied: 3.")
    assert set(page.evaluate("navigator.clipboard.readText()").split("\n")) == set(map(str, paths))
    page.locator("#review").click()
    page.locator("dialog .pick").first.uncheck()
    expect(page.locator("dialog h1")).to_have_text("2 picked")
    expect(page.locator("#paths")).to_have_value(re.compile(r"^.+\n.+$"))
    page.keyboard.press("Escape")
    expect(page.locator("#picked")).to_have_text("2 picked")
    page.get_by_label("Clear the selection").click()
    expect(page.locator("#selection")).to_be_hidden()


def test_what_is_out_of_reach_is_named_and_visitors_get_no_paths(page, tmp_path):
    cli("index", folder := save_scenes(tmp_path / "private", 2))
    (folder / "scene-0.jpg").unlink()
    with Served("serve") as server:
        page.goto(server.ready().url)
        page.get_by_role("button", name="Pick all").click()
        archive = zipfile.ZipFile(io.BytesIO(downloaded(page, "Download ZIP")))
        expect(page.locator("#message")).to_contain_text("scene-0.jpg: it is gone")
        assert archive.namelist() == ["scene-1.jpg", "not included.txt"]
    with Served("serve", "--public") as server:
        page.goto(server.ready().url)
        page.get_by_role("button", name="Pick all").click()
        expect(page.locator("#download, #copy-paths")).to_have_count(0)
        assert b"private" not in downloaded(page, "CSV")
        picked = page.locator(".pick").first.input_value()
        assert http(f"{server.url}/selection.zip", picked=picked).status == 403
        assert b"private" not in http(f"{server.url}/selection", picked=picked).body
        assert http(f"{server.url}/api/v1/images/{picked}/preview").status == 403


def test_the_preview_steps_through_the_hits_and_searching_on_keeps_the_sliders(page, site):
    hits = search(page, site, "&at=.5,.97&w.color=2&w.shape=0&prefix=2024/beach")
    assert id_of(site, "scene+5") not in hits
    expect(page.locator(".hits .bars").first).to_have_text(
        re.compile(r"Part\s+1\s*ColourTexturePosition")
    )
    page.locator(".hits .open").first.click()
    expect(page.locator("#earlier")).to_be_disabled()
    page.keyboard.press("ArrowRight")
    expect(page.locator(".preview")).to_have_attribute("data-id", hits[1])
    expect(page.locator("dialog")).to_contain_text("192 × 128")
    expect(page.get_by_role("link", name="Open the original")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator(f"#open-{hits[1]}")).to_be_focused()
    page.wait_for_function("() => !history.state?.sheet")
    page.locator(".hits .open").first.click()
    expect(page.locator("dialog")).to_be_visible()
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    assert order(page) == hits
    page.locator(".hits .file").first.click()
    page.get_by_role("link", name="Search from this picture").click()
    expect(page.locator("[name='w.color'][type=range]")).to_have_value("2")
    expect(page.locator(".summary")).to_contain_text("from 100 pictures")


def test_copies_fold_into_one_result_by_themselves(page, tmp_path):
    save_scenes(tmp_path, 4)
    scene(9, (600, 400)).save(tmp_path / "large.png")
    scene(9, (600, 400)).resize((300, 200)).save(tmp_path / "small.jpg", quality=90)
    with Served("serve", tmp_path) as server:
        url = f"{server.indexed().url}/search?image={id_of(server.url, 'scene+1')}"
        eventually(lambda: b"+1 copy" in http(url).body)
        page.goto(url)
        assert len(order(page)) == 4 and id_of(server.url, "large") in order(page)
        page.goto(f"{url}&formats=jpeg")
        assert id_of(server.url, "small") in order(page)
        page.goto(f"{server.url}/search?image={id_of(server.url, 'small')}")
        assert len(order(page)) == 4


def test_on_a_phone_the_picture_and_results_show_together_and_a_tall_box_is_drawn(phone, site):
    phone.goto(site)
    phone.locator(f"#open-{id_of(site, 'town+scene+1')}").tap()
    expect(phone.get_by_role("link", name="Details")).to_be_in_viewport()
    phone.get_by_role("link", name="Search from this picture").tap()
    order(phone)
    for scroll in (0, 1500):
        phone.evaluate(f"scrollTo(0, {scroll})")
        changing(phone, lambda y=scroll: touch(phone, spot(phone, 0.5, 0.97 if y else 0.03)))
        expect(phone.locator("#stage")).to_be_in_viewport(ratio=1)
        expect(phone.locator(".hits .frame").first).to_be_in_viewport(ratio=0.9)
        expect(phone.locator("#results")).to_have_class("fresh")
    path = [spot(phone, *at) for at in ((0.4, 0.1), (0.4, 0.4), (0.45, 0.7), (0.6, 0.9))]
    changing(phone, lambda: touch(phone, *path))
    assert float(phone.locator("rect.drawn.on").get_attribute("height")) > 750
    phone.locator(".adjust").tap()
    changing(phone, phone.get_by_label("Rule out box").tap)
    labels = "spans => spans.filter(span => span.scrollWidth > span.clientWidth).length"
    assert phone.locator(".bars span").evaluate_all(labels) == 0
    phone.goto(f"{site}/status")
    assert phone.locator(".facts dd").first.bounding_box()["width"] > 300


def test_filters_are_offered_shown_kept_and_cleared(page, site, photos):
    page.goto(site)
    page.get_by_text("Filter and sort").click()
    assert f"{photos.name}/2024/beach" in page.locator("datalist option").evaluate_all(
        "o => o.map(x => x.value)"
    )
    page.get_by_label("Folder or URL").fill("town")
    page.get_by_label("Shape").select_option("landscape")
    page.get_by_label("Greatest file size").fill("1,5 MB")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#total")).to_have_text("6 of 108 pictures")
    page.set_input_files(
        "#upload input[type=file]",
        {"name": "a.png", "mimeType": "image/png", "buffer": encoded(scene(500))},
    )
    assert len(order(page)) == 6
    changing(page, page.get_by_role("button", name="Shape: landscape").click)
    assert len(order(page)) == 8 and "orientation" not in page.url
    page.get_by_text("Filter and sort").click()
    changing(page, lambda: page.get_by_label("Least width").fill("-5"))
    changing(page, page.get_by_role("button", name="Clear", exact=True).click)
    assert len(order(page)) == 40
    search(page, site, "&words=town")
    click(page, 0.97, 0.03)
    page.get_by_label("Search names and captions").fill("bea")
    page.keyboard.press("Enter")
    expect(page.locator("#total")).to_have_text("100 of 108 pictures")
    page.get_by_role("button", name="Clear", exact=True).click()
    expect(page.locator("#total")).to_have_text("108 pictures")


def test_paint_lies_on_top_can_be_undone_and_keeps_its_colour_and_place(page, site):
    page.goto(f"{site}/search?canvas=1")
    canvas, blobs = page.locator("#stage").bounding_box(), page.locator(".blob.on")
    changing(page, lambda: page.mouse.dblclick(*spot(page, 0.5, 0.25)))
    page.get_by_role("button", name="Sand").click()
    drag(page, (0.05, 0.8), (0.95, 0.8))
    assert blobs.evaluate_all("all => all.map(blob => blob.getAttribute('fill'))") == [
        "#6fa0d8",
        "#e0cfa8",
    ]
    assert float(blobs.last.get_attribute("height")) > 300
    page.get_by_role("button", name="Red", exact=True).click()
    changing(page, page.get_by_role("button", name="Undo").click)
    expect(blobs).to_have_count(1)
    expect(page.locator("#brush")).to_have_value("#c0281e")
    page.locator("#stage").focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    changing(page, lambda: page.keyboard.press("Enter"))
    assert "paint=%23c0281e,0.5,0.5" in page.url and page.locator("#stage").bounding_box() == canvas
    expect(page.locator("#stage")).to_be_focused()
    changing(page, page.get_by_role("button", name="Clear").click)
    expect(blobs).to_have_count(0)
    changing(page, page.get_by_role("button", name="Undo").click)
    expect(blobs).to_have_count(2)
    changing(page, lambda: page.mouse.click(*spot(page, 0.5, 0.25)))
    assert "6fa0d8" not in page.url
    changing(page, page.get_by_role("button", name="Undo").click)
    assert "6fa0d8" in page.url


def test_two_clicks_of_blue_and_yellow_find_beaches(tmp_path):
    cli("index", shared("wang"))
    with Served("serve") as server:
        for blue, yellow in (("0000ff", "ffff00"), ("3b82d6", "e0d040"), ("2f7fb0", "e0cfa8")):
            url = f"{server.ready().url}/search.json?paint={blue},.5,.25&paint={yellow},.5,.75&limit=12"
            found = [
                hit["image"]["locations"][0]["address"].split("/")[-2]
                for hit in http(url).json["hits"]
            ]
            assert found.count("beach") >= 6 and "buses" not in found


def test_a_ninth_part_and_other_mistakes_lose_nothing(page, site):
    eight = "".join(f"&box=0.{n},0,0.{n + 1},1" for n in range(8))
    search(page, site, eight)
    page.mouse.click(*spot(page, 0.97, 0.03))
    expect(page.locator("#message")).to_contain_text("8 parts at most")
    expect(page.locator(".chip :checked")).to_have_count(8)
    search(page, site, f"{eight}&box=0,0,1,1&at=x")
    expect(page.locator("#results .notice")).to_have_count(2)
    colors = page.locator(".drawn.on").evaluate_all(
        "all => all.map(s => getComputedStyle(s).stroke)"
    )
    assert len(set(colors)) == 8
    page.goto(f"{site}/search?image={id_of(site, 'scene+5')}&at=.5,.97&min_taken=2020-01-01")
    page.get_by_text("Filter and sort").click()
    changing(page, lambda: page.get_by_label("Taken until").fill("2019-01-01"))
    for _ in ("as it is", "reloaded"):
        expect(page.locator("#results .notice")).to_contain_text(
            "“Taken from” is after “Taken until”"
        )
        expect(page.locator(".region.on")).to_have_count(1)
        page.reload()


def test_chosen_regions_keep_their_own_numbers_and_colours(page, site):
    search(page, site)
    for at in ((0.97, 0.97), (0.97, 0.03)):
        click(page, *at)
    rows = page.locator(".choice:has(.chip :checked)")
    expect(rows.locator(".number")).to_have_text(["1", "2"])
    assert "bottom" in rows.first.inner_text()
    expect(rows.first.get_by_text("Importance").first).to_be_visible()
    changing(page, rows.last.get_by_label("Rule out").check)
    click(page, 0.97, 0.03)
    click(page, 0.97, 0.03)
    expect(page.locator("#stage .on.out")).to_have_count(0)
    assert "not" not in page.url


def test_slow_and_failed_searches_say_so_in_sight(page, site):
    search(page, site, "&at=.5,.97")
    page.evaluate("scrollTo(0, 900)")
    held = []
    page.route("**/search?*", lambda route: held.append(route))
    page.locator("[name='w.color'][type=range]").fill("2")
    expect(page.locator("body")).to_have_class("busy")
    while not held:
        page.wait_for_timeout(20)
    held[0].abort("connectionrefused")
    expect(page.locator("#results .notice")).to_be_in_viewport()
    expect(page.locator(".hits")).to_have_count(0)
    page.unroute("**/search?*")
    page.get_by_role("button", name="Try again").click()
    order(page)
    page.route("**/search?*", lambda route: held.append(route))
    page.get_by_text("Filter and sort").click()
    page.evaluate(
        "import(document.querySelector('[src$=\"query.js\"]').src).then(q => { q.update({ redraws: true }) })"
    )
    page.get_by_label("Folder or URL").press_sequentially("bea")
    held[-1].continue_()
    page.unroute("**/search?*")
    page.keyboard.type("ch", delay=50)
    expect(page.locator(".active")).to_contain_text("beach")
    order(page)
    page.evaluate("scrollTo(0, 900)")
    page.set_input_files(
        "#upload input[type=file]",
        {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": encoded(scene(1), "JPEG")[:900]},
    )
    expect(page.locator("#message")).to_have_text("That JPEG file is damaged or cut short.")
    expect(page.locator("#message")).to_be_in_viewport()
    assert "400" in page.faults.pop()
    click(page, 0.97, 0.03)
    expect(page.locator(".hits li").first).to_be_in_viewport()


def test_a_dropped_folder_is_called_one(page, site, photos):
    page.goto(site)
    session, data = (
        page.context.new_cdp_session(page),
        {"items": [], "files": [str(photos)], "dragOperationsMask": 1},
    )
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 400, "data": data})
    expect(page.locator("#message")).to_contain_text("That is a folder")


def test_a_lapsed_sign_in_leads_back_to_the_query(page, scenes):
    with Served("serve", scenes, "--token", TOKEN) as server:
        image = http(f"{server.indexed(OWNER).url}/index.json", headers=OWNER).json["images"][0][
            "id"
        ]
        page.goto(f"{server.url}/api/v1/images/{image}/original")
        expect(page.get_by_label("Token")).to_be_visible()
        page.goto(server.url)
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        page.set_input_files("#upload input[type=file]", scenes / "scene-3.jpg")
        order(page)
        page.locator(".hits .pick").first.check()
        page.context.clear_cookies()
        page.get_by_role("button", name="CSV").click()
        expect(page.locator("#message")).to_have_text("Your sign-in has lapsed.")
        page.mouse.click(*spot(page, 0.97, 0.03))
        expect(page.locator("#message")).to_have_text("Your sign-in has lapsed.")
        page.get_by_role("link", name="Sign in").click()
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator(".region.on")).to_have_count(1)
        page.faults[:] = [fault for fault in page.faults if "401" not in fault]


def test_open_pages_follow_edits_failures_and_the_servers_end(page, tmp_path):
    with Served("serve", save_scenes(tmp_path, 3)) as server:
        page.goto(server.indexed().url)
        old = id_of(server.url, "scene+1")
        page.locator(".open").first.hover()
        scene(50).save(tmp_path / "scene-1.jpg")
        expect(page.locator(f"[data-id='{old}']")).to_have_count(0, timeout=20_000)
        assert b"has been changed or removed" in http(f"{server.url}/search?image={old}").body
        page.goto(f"{server.url}/status")
        (tmp_path / "bad.jpg").write_bytes(b"no")
        expect(page.locator("#badges")).to_have_text("1 failed", timeout=20_000)
        expect(page.locator("td").first).to_contain_text("bad.jpg")
    expect(page.locator("#message")).to_contain_text("cannot be reached", timeout=10_000)


def test_paging_has_a_position_a_total_and_a_way_back(page, site):
    first = search(page, site)
    for position in ("41–80", "81–107"):
        changing(page, page.get_by_role("button", name="Next page").click)
        expect(page.locator(".summary")).to_contain_text(f"{position} from 108")
    for _ in range(2):
        changing(page, page.get_by_role("button", name="Previous page").click)
    assert order(page) == first
    page.goto(f"{site}/?page_size=40")
    seen = []
    for name in ("Next page", "Next page", "Previous page"):
        page.get_by_role("link", name=name).click()
        seen.append(page.locator(".grid li").first.get_attribute("data-id"))
    assert seen[0] == seen[2] != seen[1]
    expect(page.locator(".pager")).to_contain_text("41–80 of 108")


def test_history_holds_through_jumps_the_skip_link_and_reloads(page, site, photos):
    whole = search(page, site)
    click(page, 0.97, 0.03)
    click(page, 0.97, 0.97)
    page.reload()
    page.evaluate("history.go(-2)")
    expect(page.locator(".chip :checked")).to_have_count(0)
    eventually(lambda: order(page) == whole)
    page.set_input_files("#upload input[type=file]", photos / "town/scene-101.jpg")
    page.wait_for_url(re.compile("upload="))
    click(page, 0.97, 0.03)
    page.get_by_role("link", name="Skip to content").press("Enter")
    page.reload()
    expect(page.locator(".region.on")).to_have_count(1)
    page.go_back()
    expect(page.locator(".region.on")).to_have_count(0)
    expect(page.locator(".hits li")).to_have_count(40)


def test_history_holds_in_firefox(site):
    with firefox() as call:

        def run(script):
            return call("execute/sync", script=f"return {script}", args=[])

        def settles(ticked, parts):
            state = "['.chip :checked', '.hits li:first-child .why'].map(s => document.querySelectorAll(s).length)"
            eventually(lambda: run(state) == [ticked, parts], 20)

        call("url", url=f"{site}/search?image={id_of(site, 'scene+5')}")
        for count in (1, 2):
            run("document.querySelector('.chip input:not(:checked)').click()")
            settles(count, count)
        call("refresh")
        settles(2, 2)
        for steps, count in ((-2, 0), (1, 1)):
            run(f"history.go({steps})")
            settles(count, count)
        run("document.querySelector('.skip').click()")
        call("back")
        settles(0, 0)
        assert "at=" not in run("location.search")
