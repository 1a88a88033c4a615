"""The README's animation: edits of a demo rig's run, side by side."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.edits import numbers
from splat4d.api import Edit, load
from splat4d.demo.film import RIG_SHOOT
from splat4d.demo.world import Part

if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("run", type=Path, help="of ns-train motionsplicer with no --data")
    options.add_argument("--picture", type=Path, default=Path("docs/edits.webp"))
    given = options.parse_args()
    run = load(given.run)
    part = numbers(run, RIG_SHOOT)
    cart, crate = (part[Part.CART], part[Part.LID]), (part[Part.CRATE],)
    panels = {
        "as filmed": Edit(),
        "parts found": Edit(),
        "freeze the lid": Edit(parts=(part[Part.LID],), freeze=16),
        "echo": Edit(parts=(part[Part.STALK], *crate), echo=3, echo_delay=4),
        "ghost the others": Edit(parts=cart, ghost_others=0.25),
        "lift and turn": Edit(parts=cart, translate=(0, 0, 0.45), rotate=(0, 20, 60), scale=0.9),
    }
    runs, pictures = {name: run.edit(edit) for name, edit in panels.items()}, []
    for frame in range(RIG_SHOOT.frames):
        camera, sheet = RIG_SHOOT.camera(20 + frame / 2, 24).resized(288, 216), Image.new("RGB", (3 * 288, 2 * 216))
        for place, (name, edited) in enumerate(runs.items()):
            rgb = edited.render(camera, frame)["parts" if name == "parts found" else "rgb"].cpu().numpy()
            tile = Image.fromarray((255 * rgb).round().astype(np.uint8))
            ImageDraw.Draw(tile).text((8, 194), name, "white", font_size=14, stroke_width=2, stroke_fill="black")
            sheet.paste(tile, (place % 3 * 288, place // 3 * 216))
        pictures.append(sheet)
    pictures[0].save(given.picture, save_all=True, append_images=pictures[1:], duration=80, loop=0, quality=55)
