import csv
import io
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from helpers import ROOT, cli, encoded, save_scenes, scene
from intarsia.errors import InvalidArgument
from intarsia.v1.collection_pb2 import BackupItem
from intarsia.workflows import backup_file
from intarsia_gateway.cli.main import intarsia
from intarsia_gateway.forms import fields


def test_bad_files_are_named_counted_and_skipped(tmp_path):
    folder = save_scenes(tmp_path, 2)
    (folder / "empty.jpg").touch()
    (folder / "cut\x1b[2J.png").write_bytes(encoded(scene(5))[:5000])
    (folder / "notes.txt").write_text("not a picture")
    done = cli("index", folder, code=1)
    assert done.stdout == "2 indexed, 2 failed, 1 unsupported\n"
    assert all(name in done.stderr for name in ("empty.jpg", "cut\\x1b[2J.png", "notes.txt"))
    assert "empty.jpg: the file is empty" in cli("status").stdout
    assert json.loads(cli("status", "--json").stdout)["failed"] == 2
    assert (
        "scene-1.jpg"
        in cli("search", folder / "scene-1.jpg", "--at", ".5,.5").stdout.splitlines()[1]
    )
    assert "1 removed" in cli("remove", folder / "scene-1.jpg").stdout


def test_exit_codes(tmp_path):
    assert "does not exist" in cli("index", tmp_path / "typo", code=2).stderr
    assert "IMAGE" in cli("search", tmp_path / "typo.jpg", code=2).stderr
    assert "is empty" in cli("export", tmp_path / "backup", code=2).stderr
    assert "needs a token" in cli("serve", "--host", "0.0.0.0", code=2).stderr
    (tmp_path / "intarsia.sqlite").write_text("something else" * 99)
    assert "not a database" in cli("status", "--data", tmp_path, code=3).stderr


def test_segment_writes_labels_and_an_overlay(scenes, tmp_path):
    cli("segment", scenes / "scene-1.jpg", "--out", tmp_path / "out", "--recipe", "paper")
    labels = Image.open(tmp_path / "out/scene-1.labels.png")
    assert (labels.mode, labels.size) == ("L", (128, 85))
    assert labels.getextrema()[1] > 2
    assert Image.open(tmp_path / "out/scene-1.overlay.png").size == (768, 512)
    scene(1).save(tmp_path / "scene-1.png")
    clash = cli(
        "segment", scenes / "scene-1.jpg", tmp_path / "scene-1.png", "--out", tmp_path, code=2
    )
    assert "scene-1.labels.png" in clash.stderr


def test_export_and_import(scenes, tmp_path):
    cli("index", scenes, "--btc-spaces", "hsv")
    cli("export", tmp_path / "backup")
    data = (tmp_path / "backup").read_bytes()
    assert (
        "cut short"
        in cli(
            "import", "-", "--data", tmp_path / "new", input=data[:-9], text=False, code=2
        ).stderr.decode()
    )
    assert (
        cli("import", tmp_path / "backup", "--data", tmp_path / "new").stdout
        == "40 images imported\n"
    )
    assert cli("export", "-", "--data", tmp_path / "new", text=False).stdout == data


def test_any_damage_to_a_backup_is_noticed():
    items, out = [BackupItem(removed_image_id=str(n) * 9) for n in range(5)], io.BytesIO()
    backup_file.write(items, out)
    data = out.getvalue()
    assert list(backup_file.read(io.BytesIO(data))) == items
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :]):
            with pytest.raises(InvalidArgument, match="backup"):
                list(backup_file.read(io.BytesIO(damaged)))


def test_periods_and_sizes_in_filters():
    given = fields.filter_of(
        {"min_taken": ["2024-02"], "max_taken": ["2024-02"], "max_file_size": ["2.5 MB"]}
    )
    assert given.min_taken.ToJsonString() == "2024-02-01T00:00:00Z"
    assert given.max_taken.ToJsonString() == "2024-02-29T23:59:59.999999Z"
    assert given.max_file_size == 2_500_000


def test_any_text_in_any_field_parses_or_is_refused():
    random = np.random.default_rng(0)
    names = [*fields.SHAPES, *fields.FILTERS, "weight", "w.color", "limit", "min_score", "not_at"]
    pieces = [
        "0.5",
        ",",
        ",",
        "#aabbcc",
        "-",
        "9999",
        "nan",
        "1e999",
        "=",
        "color",
        "٣",
        " ",
        "T",
        "12",
    ]
    parsed = 0
    for _ in range(5000):
        text = "".join(random.choice(pieces, random.integers(1, 8)))
        try:
            parsed += fields.query_of({str(random.choice(names)): [text]}).ByteSize() > 0
        except InvalidArgument as error:
            assert ": " in str(error)
    assert parsed > 500


def test_help_imports_nothing_heavy():
    program = "import sys, intarsia_gateway.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "numba", "grpc", "PIL", "aiohttp", "google.protobuf"} & set(loaded)


def test_every_command_and_setting_is_documented():
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    for name, command in intarsia.commands.items():
        assert f"intarsia {name}" in manual
        for option in (option for option in command.params if option.envvar):
            assert re.search(rf"{option.opts[0]}\b(?!-)", manual), option.opts[0]


def test_generated_code_is_up_to_date(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/generate_protos.py", tmp_path], check=True)
    fresh = list(tmp_path.glob("intarsia/v1/*"))
    assert fresh
    for path in fresh:
        assert path.read_bytes() == (ROOT / "services/intarsia/v1" / path.name).read_bytes(), (
            path.name
        )


def test_evaluate_gives_the_measures_worked_out_by_hand(tmp_path):
    # Along one line of greys: a1 a2 b1 a3 b2, with b1 nearer a3 and a3 nearer b1.
    for name, grey in {"=a/1": 0, "=a/2": 10, "b/1": 100, "=a/3": 130, "b/2": 255}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (8, 8), grey).save(tmp_path / f"{name}.png")
    options = ["evaluate", tmp_path, "--method", "btc", "--at", "2"]
    (result,) = json.loads(cli(*options, "--json").stdout)["results"]
    precisions = [(1 + 1 + 3 / 4) / 3] * 2 + [
        (1 + 2 / 3 + 3 / 5) / 3,
        (1 + 2 / 5) / 2,
        (1 + 2 / 3) / 2,
    ]
    assert result["mAP"] == pytest.approx(np.mean(precisions))
    assert (result["classes"]["=a"]["crossover"], result["classes"]["b"]["crossover"]) == (
        2 / 3,
        0.5,
    )
    assert (result["P@2"], result["classes"]["b"]["R@2"]) == (0.7, 0.5)
    table = cli(
        *options, "--method", "all", "--queries", "paper", "--csv", "--html", tmp_path / "r.html"
    ).stdout
    assert [row[1] for row in csv.reader(io.StringIO(table))][:4] == ["class", "(all)", "'=a", "b"]
    report = (tmp_path / "r.html").read_text()
    assert (report.count("<svg"), "src=" in report, "href=" in report) == (5, False, False)


def test_the_command_takes_pictures_past_pillows_own_limit(tmp_path):
    Image.new("P", (14000, 13000)).save(tmp_path / "large.gif", disposal=2, optimize=False)
    assert cli("index", tmp_path / "large.gif").stdout == "1 indexed\n"
