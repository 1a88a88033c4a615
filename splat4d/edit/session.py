"""Someone editing: the edits that they have kept, the one in hand, and a way back."""

import shlex
import time
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from splat4d.edit.edit import Edit, as_flags
from splat4d.edit.edited import EditedScene
from splat4d.edit.file import save_edits
from splat4d.scene.scene import Scene

GESTURE = 0.7
"""Seconds within which changes to the same fields are one step to undo, as when dragging."""


class Session:
    def __init__(self, current_scene: Callable[[], Scene]) -> None:
        self._current_scene = current_scene
        self._history: list[tuple[Edit, ...]] = [(Edit(),)]
        self._gesture: tuple[set[str], float] = set(), 0
        self._made: list[tuple[Edit, EditedScene]] = []

    @property
    def kept(self) -> tuple[Edit, ...]:
        return self._history[-1][:-1]

    @property
    def in_hand(self) -> Edit:
        return self._history[-1][-1]

    @property
    def edits(self) -> list[Edit]:
        return [edit for edit in self._history[-1] if edit.changes()]

    def edited(self, edits: list[Edit] | None = None) -> EditedScene:
        """What has not changed since the last call is not made again."""
        scene, made = self._current_scene(), self._made
        chain = made[:1] if made and made[0][1].scene is scene else [(Edit(), EditedScene.of(scene))]
        for edit in self.edits if edits is None else edits:
            same = len(made) > len(chain) and made[len(chain) - 1] is chain[-1] and made[len(chain)][0] == edit
            chain.append(made[len(chain)] if same else (edit, chain[-1][1].edit(edit)))
        self._made = chain
        return chain[-1][1]

    def change(self, **changes: Any) -> None:
        """Of the edit in hand. If that is refused, nothing changes."""
        (fields, then), now = self._gesture, time.monotonic()
        edits = *self.kept, replace(self.in_hand, **changes)
        if edits != self._history[-1]:
            self.start_over(*edits)
            if fields == set(changes) and now - then < GESTURE:
                del self._history[-2]
            self._gesture = set(changes), now

    def keep(self) -> None:
        self.start_over(*self.edits, Edit())

    def start_over(self, *edits: Edit) -> None:
        """With these edits, the last in hand."""
        self.edited([edit for edit in edits if edit.changes()])
        self._history.append(edits or (Edit(),))
        self._gesture = set(), 0

    def undo(self) -> None:
        self._history, self._gesture = self._history[:-1] or self._history, (set(), 0)

    def command(self, run: Path) -> str:
        """It renders the newest camera path made in the viewer, or else a spiral. Kept edits go in a file."""
        paths = sorted(run.glob("camera_paths/*.json"), key=lambda file: file.stat().st_mtime)
        words = ["ns-render", *(["camera-path", "--camera-path-filename", paths[-1]] if paths else ["spiral"])]
        words += ["--load-config", run / "config.yml", "--output-path", "renders/edit.mp4"]
        if self.kept:
            file = run / "edits" / f"kept-{zlib.crc32(repr(self.kept).encode()):08x}.json"
            file.parent.mkdir(exist_ok=True)
            save_edits(self.kept, file)
            words += ["--edit.file", file]
        return shlex.join([*map(str, words), *as_flags(self.in_hand)])
