"""Tables of items, as spreadsheets save them."""

import json
import random
import time

import pytest

from helpers import cli, encoded, save_scenes, scene
from intarsia.client import CrawlRules, TableRules
from intarsia.domain.fields import plain
from intarsia.errors import InvalidArgument
from intarsia.sources.tables.reading import read_table
from sites import Site

CLEAN = 'id,image,title,price,made,code\n007,a.png,"Vase, é",1234.5,2020-05-26,01\n8,b.png,12,7,1999-12-01,2\n'
ROWS = [
    ("007", "a.png", {"title": "Vase, é", "price": 1234.5, "made": "2020-05-26", "code": "01"}),
    ("8", "b.png", {"title": "12", "price": 7, "made": "1999-12-01", "code": "2"}),
]
GERMAN = "Katalog 2024;;\r\n;;\r\n ID ;Image;TITLE;Price;Made;Code;\r\n007;a.png;Vase, é;1.234,50 €;26.05.2020;01;\r\n;;;;;\r\n8;b.png;12;7;1.12.1999;2\r\n"
AMERICAN = 'id\timage\ttitle\tprice\tmade\tcode\n="007"\ta.png\tVase, é\t$1,234.50\t5/26/2020 12:00 AM\t\'01\n8\tb.png\t12\t$7.00\t12/1/1999\t2'


def read(tmp_path, content, **rules):
    (path := tmp_path / "table").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return read_table(path, TableRules(**rules), lambda _: None)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        "sep=,\r" + CLEAN.replace("\n", "\r").replace("2020-05-26", '"May 26, 2020"'),
        GERMAN.encode("cp1252"),
        AMERICAN.encode("utf-16"),
        "\n".join(json.dumps({"ID": i, "image": image, **values}) for i, image, values in ROWS),
    ],
    ids=["clean", "mark", "old mac", "german", "american", "json lines"],
)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, content):
    assert [(r.id, r.image, r.values) for r in read(tmp_path, content)] == ROWS


@pytest.mark.parametrize(
    ("cell", "option", "value"),
    [("1.234", {"decimal": "comma"}, 1234), ("1,234", {"decimal": "comma"}, 1.234),
     ("01/02/2024", {"dates": "dmy"}, "2024-02-01"), ("1/2/24", {"text_columns": "X"}, "1/2/24")],
)  # fmt: skip
def test_what_is_ambiguous_is_named_and_an_option_settles_it(tmp_path, cell, option, value):
    with pytest.raises(InvalidArgument, match=f"column 'x': '{cell}' on line 2 .*--"):
        read(tmp_path, table := f"id;image;x\n1;a;{cell}\n")
    assert read(tmp_path, table, **option)[0].values == {"x": value}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["49,50 €", "12,00 €", "120,00 €"], [49.5, 12, 120]),
        (["1998.10", "1998.1"], None),
        (["1998.1.2", "2001.12.13"], None),
        (["1920-", "(1940)", "1950", "1960"], ["1920-", "(1940)", 1950, 1960]),
    ],
)
def test_values_of_shops_and_museums(tmp_path, cells, values):
    table = "id;image;x\n" + "".join(f"{n};a.png;{cell}\n" for n, cell in enumerate(cells))
    assert [row.values["x"] for row in read(tmp_path, table)] == (values or cells)


def test_a_price_with_three_decimals_is_ambiguous(tmp_path):
    with pytest.raises(InvalidArgument, match="--decimal"):
        read(tmp_path, "id,image,x\n1,a,1.250 €\n2,a,950 €\n")


def test_no_slip_in_a_table_loses_an_item(client, tmp_path):
    def run(name, *lines, **rules):
        (tmp_path / name).write_text("\n".join(["title,id,image,size", *lines]))
        return client.add_table(tmp_path / name, TableRules(prune=True, **rules)).summary()

    for seed in (1, 2):
        scene(seed).save(tmp_path / f"{seed}.png")
    a, b, c = '"two\nlines",1,1.png,x', "b,2,1.png,x", "c,3,1.png,x"
    assert run("t", a, b, c) == "3 added"
    assert run("t", a, "b, red,2,1.png,x", c) == "0 added, 2 unchanged, 1 skipped"
    assert run("t", a, 'b,2,1.png,"x', c + '"') == "0 added, 1 changed, 1 unchanged, 1 skipped"
    assert run("moved", a, b, c) == "0 added, 1 changed, 2 unchanged"
    with pytest.raises(InvalidArgument, match="another table has 1 of its ids, such as '1'"):
        run("other", "z,1,2.png,y")
    assert run("other", "z,1,2.png,y", replace=True) == "0 added, 1 changed"


def test_one_column_settles_another_and_lists_are_split(tmp_path):
    rows = read(
        tmp_path, "id;image;x;y;tags\n1;a;1.234;2,5;a| b\n2;b;n/a;-1;c", list_columns="tags"
    )
    assert [row.values for row in rows] == [
        {"x": 1234, "y": 2.5, "tags": ["a", "b"]},
        {"y": -1, "tags": ["c"]},
    ]


def test_any_bytes_are_read_or_refused_quickly(tmp_path):
    chance, outcomes = random.Random(1), set()
    for _ in range(300):
        data = bytearray(chance.choice([CLEAN, GERMAN, AMERICAN]).encode())
        for _ in range(chance.randint(1, 5)):
            at = chance.randrange(len(data))
            data[at : at + chance.randint(0, 3)] = bytes(
                [chance.choice(b'",;\n\0.9e-\xff{')]
            ) * chance.choice([1, 1, 500])
        started = time.process_time()
        try:
            outcomes.add(len(read(tmp_path, bytes(data))))
        except InvalidArgument:
            outcomes.add("refused")
        assert time.process_time() - started < 2
    assert {2, "refused"} <= outcomes


def test_a_rerun_reads_what_changed_and_prunes_only_when_asked(client, tmp_path):
    def run(*lines, **rules):
        (tmp_path / "t.csv").write_text("\n".join(["id,image,price", *lines]))
        fetching = CrawlRules(delay=0, allow_private=site.host)
        return client.add_table(tmp_path / "t.csv", TableRules(**rules), fetching)

    (tmp_path / "pictures").mkdir()
    scene(1).save(tmp_path / "pictures/a.png")
    client.put_item("by hand", scene(9))
    with Site() as site:
        site.pictures("/b.jpg")
        a, b = "a,pictures\\a.png,1", f"b,{site.url}/b.jpg,2"
        report = run(a, b, "a,x.png,3", "c,,4", 'd,"x.png,5', "e,gone.png,6", "f,x.png,7,8")
        assert report.summary() == "2 added, 5 skipped"
        assert [line for line, _ in report.skipped] == [4, 5, 6, 7, 8]
        assert "repeats the id 'a' of line 2" in report.warnings[0]
        site.log = []
        assert (run(a, f"{b}5").summary(), site.asked) == ("0 added, 1 changed, 1 unchanged", [])
        client.patch_item("b", {"price": 0})
        scene(2).save(tmp_path / "pictures/a.png")
        assert run(a, b).summary() == "0 added, 2 changed"
        assert (plain(client.get_item("b").fields), client.status().images) == ({"price": 2}, 3)
        site.paths["/b.jpg"] = encoded(scene(3))
        assert run(a, b, refetch=True).changed == 1
        assert "--prune" in run(a).remarks[0]
        assert run(a, ",x.png,1", prune=True).gone == run(a, "b,gone.png,1", prune=True).gone == 0
        assert run(a, prune=True).summary() == "0 added, 1 unchanged, 1 deleted"
        assert client.get_item("by hand") and client.status().images == 2


def test_the_command_line_adds_filters_and_hands_over(tmp_path):
    for seed, name in enumerate(("a.png", "con.png", "x/a.png")):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        scene(seed).save(tmp_path / name)
    (table := tmp_path / "t.csv").write_text(
        "No,File,title,price\n1,a.png,=1+1,5\n2,con.png,b;@c,-6\n3,x/a.png,c,7\n4,,d,8"
    )
    done = cli("add", table, "--id-column", "no", "--image-column", "file", code=1)
    assert (done.stdout, done.stderr) == ("3 added, 1 skipped\n", "warning: line 5: has no file\n")
    text = cli("search", "--item", "1", "--where", "price<7", "--csv").stdout
    assert [line.split(",")[-2:] for line in text.splitlines()] == [
        ["price", "title"],
        ["5", "'=1+1"],
        ["-6", "b;'@c"],
    ]
    (out := tmp_path / "out").mkdir()
    (out / "A.PNG").write_text("mine")
    paths = cli("search", "--order", "indexed", "--paths", "--copy-to", out).stdout.split()
    assert sorted(paths) == [str(tmp_path / name) for name in ("a.png", "con.png", "x/a.png")]
    assert sorted(p.name for p in out.iterdir()) == ["A.PNG", "_con.png", "a (2).png", "a (3).png"]
    assert (out / "A.PNG").read_text() == "mine"
    (tmp_path / "x/a.png").unlink()
    assert "x/a.png: it is gone" in cli("search", "--prefix", "x", "--copy-to", out, code=1).stderr
    cli("index", drive := save_scenes(tmp_path / "drive", 1))
    drive.rename(tmp_path / "unplugged")
    cli("index", drive, code=1)
    assert "is away" in cli("search", "--prefix", drive, "--paths", code=1).stderr
    assert "items have this picture: '1'" in cli("remove", tmp_path / "a.png", code=2).stderr
    assert cli("remove", "--item", "1").stdout == "1: deleted\n"
