"""Write 300 made-up items and their pictures: `python make_catalogue.py FOLDER`."""

import csv
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

COLORS = {"Red": "#c0392b", "Blue": "#2b62c0", "Green": "#2e8b4f", "Amber": "#e0a020"}
OUTLINES = {
    "vase": [(95, 30), (145, 30), (180, 130), (145, 210), (95, 210), (60, 130)],
    "bowl": [(30, 90), (210, 90), (185, 160), (150, 185), (90, 185), (55, 160)],
    "lamp": [(120, 20), (200, 160), (130, 160), (120, 220), (110, 160), (40, 160)],
}  # fmt: skip

folder, chance = Path(sys.argv[1]), random.Random(1)
folder.mkdir(parents=True, exist_ok=True)
with (folder / "catalogue.csv").open("w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["id", "image", "title", "category", "price"])
    for number in range(1, 301):
        category, (color, badge) = chance.choice([*OUTLINES]), chance.sample([*COLORS], 2)
        picture = Image.new("RGB", (240, 240), tuple(chance.randrange(225, 250) for _ in "rgb"))
        draw = ImageDraw.Draw(picture)
        draw.polygon(OUTLINES[category], COLORS[color])
        draw.circle((120, 120), chance.uniform(18, 28), COLORS[badge])
        picture.save(folder / f"{number:03}.png")
        price = f"{chance.uniform(5, 200):.2f}"
        table.writerow([f"{number:03}", f"{number:03}.png", f"{color} {category}", category, price])
