"""Items over HTTP, what visitors and other sites may do, and the example shop."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from helpers import ROOT, Served, cli, encoded, http, need, scene
from intarsia.client import File, Filter, Location
from intarsia_gateway.web.privacy import for_visitors
from nginx import served_by_nginx

TOKEN = "a-token-for-the-tests"
OWNER = {"Authorization": f"Bearer {TOKEN}"}
SHOP = {"Origin": "https://shop.example"}
PUBLIC = "--public-field", "Title,price", "--public-field", "category"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    options = "--token", TOKEN, "--allow-origin", "https://Shop.example:443/", *PUBLIC
    with Served("serve", "--data", tmp_path_factory.mktemp("data"), *options) as server:
        yield f"{server.ready().url}/api/v1"


def send(url, method, body, headers=OWNER):
    return http(url, method, headers, json.dumps(body).encode())


def test_an_item_is_put_read_patched_searched_from_and_deleted(api):
    url = f"{api}/items/a%2Fb%20%7B%C3%A9%7D"
    put = http(url, "PUT", OWNER, image=encoded(scene(1)), fields={"Price": 5, "tags": ["x"]})
    assert http(url, "PATCH", OWNER, image=encoded(scene(2))).status == 400
    assert (put.json["id"], put.json["fields"]) == ("a/b {é}", {"price": 5, "tags": ["x"]})
    send(f"{api}/items/twin", "PUT", {"imageId": put.json["imageId"], "fields": {"price": 50}})
    assert send(url, "PATCH", {"fields": {"price": 7, "tags": None}}).json["fields"] == {"price": 7}
    for bad in ({"image": b"no"}, {"fields": {"a": {"b": 1}}}, {"item": {"id": "other"}}):
        assert http(url, "PUT", OWNER, **bad).status == 400
    assert http(url, headers=OWNER).json == put.json | {"fields": {"price": 7}}
    query = {"itemId": "twin", "filter": {"where": [{"field": "price", "below": 10}]}}
    (hit,) = send(f"{api}/search", "POST", query).json["hits"]
    assert [item["id"] for item in hit["items"]] == ["a/b {é}"]
    assert [http(url, "DELETE", OWNER).status for _ in range(2)] == [200, 404]
    assert http(f"{api}/items/twin", "DELETE", OWNER).status == 200
    assert send(f"{api}/items/new", "PUT", {}).json["error"]["message"].startswith("image:")


def test_a_named_site_is_a_visitor_and_sees_only_public_fields(api):
    fields = {"title": "Amphora", "price": 3, "supplier": "Hushmore"}
    image = http(f"{api}/items/1", "PUT", OWNER, image=encoded(scene(2)), fields=fields).json[
        "imageId"
    ]
    for path in ("items/1", "images", f"images/{image}", "fields", "images?words=amph"):
        answer = http(f"{api}/{path}", headers=SHOP | OWNER)
        assert b"Amphora" in answer.body and not re.search(b"Hushmore|supplier", answer.body)
        assert answer.headers["Access-Control-Allow-Origin"] == SHOP["Origin"]
    found = [http(f"{api}/images?words=hush", headers=who).json["images"] for who in (OWNER, SHOP)]
    assert list(map(len, found)) == [1, 0]
    refusals = [
        http(f"{api}/images?where={name}=Hushmore", headers=SHOP)
        .json["error"]["message"]
        .replace(name, "")
        for name in ("supplier", "nothing")
    ]
    assert refusals[0] == refusals[1] and refusals[0].endswith("choose from price, title")
    widened = {"filter": {"words": "hush", "visitor": {"fields": ["supplier"]}}}
    assert send(f"{api}/search", "POST", widened, SHOP).json["hits"] == []
    for method, path in (
        ("DELETE", "items/1"),
        ("PATCH", "items/1"),
        ("GET", "duplicates"),
        ("GET", "../../"),
    ):
        assert http(f"{api}/{path}", method, SHOP | OWNER).status in (403, 404)
    assert http(f"{api}/search", "OPTIONS", SHOP).status == 204
    for method in ("GET", "POST", "OPTIONS"):
        other = http(f"{api}/search", method, {"Origin": "https://shop.example.evil.example"})
        assert other.status >= 400 and "Access-Control-Allow-Origin" not in other.headers


def test_a_visitor_learns_nothing_of_an_items_address(client):
    signed = "https://cdn.example/7.jpg?sig=secret"
    list(
        client.add([File(Location(item="7", address=signed), stream=io.BytesIO(encoded(scene(1))))])
    )
    assert not for_visitors(next(client.images()), []).locations[0].address
    assert not list(client.images(Filter(prefix=signed[:-3])))


def test_an_origin_must_be_one():
    for origin in ("*", "shop.example", "https://shop.example/path"):
        assert (
            "--allow-origin"
            in cli("serve", "--port=0", "--grpc-port=0", "--allow-origin", origin, code=2).stderr
        )


@pytest.mark.slow
def test_the_example_shop(page, tmp_path):
    need("nginx")
    shop = shutil.copytree(ROOT / "examples/shop", tmp_path / "shop")
    subprocess.run([sys.executable, shop / "make_catalogue.py", tmp_path], check=True)
    table = tmp_path / "catalogue.csv"
    assert cli("add", table).stdout == "300 added\n"
    items = {row["id"]: row for row in csv.DictReader(table.read_text().splitlines())}
    with (
        served_by_nginx(shop) as origin,
        served_by_nginx(shop) as stranger,
        Served("serve", "--allow-origin", origin, *PUBLIC) as server,
    ):
        (shop / "server.txt").write_text(server.ready().url)
        page.goto(origin)
        page.locator("#shelf a").first.click()
        hits = page.locator(".intarsia-hit")

        def found():
            with page.expect_response("**/api/v1/search"):
                page.locator("#shown").click()
            page.locator("[aria-busy=false]").wait_for()
            return hits.evaluate_all("all => all.map(hit => hit.dataset.item)")

        page.get_by_label("Under").fill("60")
        page.get_by_label("Category").select_option("vase")
        page.wait_for_function("document.getElementById('shown').naturalWidth")
        first, second, *rest = found()
        assert len(rest) >= 10
        assert all(
            float(items[i]["price"]) < 60 and items[i]["category"] == "vase"
            for i in (first, second, *rest)
        )
        assert hits.first.locator("path").get_attribute("d").startswith("M")
        page.wait_for_function("document.querySelector('.intarsia-hit img').naturalWidth")
        send(f"{server.url}/api/v1/items/{first}", "PATCH", {"fields": {"price": 61}}, {})
        http(f"{server.url}/api/v1/items/{second}", "DELETE")
        assert found()[:10] == rest[:10]
        hits.first.click()
        expect(page).to_have_url(f"{origin}/?item={rest[0]}")

        attempt = "([url, method]) => fetch(url, {method}).then(r => r.status, () => 'refused')"
        url = f"{server.url}/api/v1/items/{rest[0]}"
        assert page.evaluate(attempt, [url, "DELETE"]) == "refused"
        assert page.evaluate(attempt, [f"{server.url}/api/v1/away/forget", "POST"]) == 403
        page.goto(f"{stranger}/server.txt.html")
        assert {page.evaluate(attempt, [url, method]) for method in ("GET", "DELETE")} == {
            "refused"
        }
        thumbnail = f"{server.url}/api/v1/images/{http(url).json['imageId']}/thumbnail"
        loads = "src => Object.assign(new Image(), {src}).decode().then(() => true, () => false)"
        assert not page.evaluate(loads, thumbnail)
        page.faults.clear()

        page.goto(server.url)
        page.get_by_text("Filter and sort").click()
        page.get_by_label("lamp").first.check()
        page.get_by_label("Price up to").fill("20,5")
        page.get_by_role("button", name="Apply").click()
        cheap = [i for i in items.values() if i["category"] == "lamp" and float(i["price"]) <= 20.5]
        expect(page.locator(".grid .file")).to_have_text([re.compile("lamp")] * len(cheap))


@pytest.mark.slow
def test_the_example_notebook_runs():
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "examples/curating.ipynb", 4)
    nbclient.execute(notebook)
    shown = [
        output["data"]
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        if "data" in output
    ]
    assert shown[1]["text/html"].count("<img") == 6 and "<polygon" in shown[1]["text/html"]
    assert len(shown[1]["text/plain"].splitlines()) == 6
    assert [each["text/plain"] for each in shown[3:]] == ["['leak.jpg']", "'10 pictures kept'"]


@pytest.mark.slow
def test_the_systemd_unit_is_sound(tmp_path):
    (unit,) = re.findall(r"```ini\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
    (tmp_path / "intarsia.service").write_text(unit.replace("/opt/intarsia", sys.prefix))
    command = [need("systemd-analyze"), "verify", tmp_path / "intarsia.service"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "intarsia" not in done.stderr, done.stderr
