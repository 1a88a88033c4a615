"""The viewer's panel of edits."""

import re
import threading
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nerfstudio.viewer.viewer_elements import ViewerClick

from splat4d.edit.edit import LIMITS, Edit
from splat4d.edit.edited import EditedScene
from splat4d.edit.file import load_edits, save_edits
from splat4d.edit.session import Session
from splat4d.errors import InputError
from splat4d.host.cameras import along_ray
from splat4d.host.gizmo import Gizmo
from splat4d.render.outputs import Outputs
from splat4d.scene.scene import Scene

if TYPE_CHECKING:
    from splat4d.host.viewer import ViewerPanel


class Editor:
    def __init__(self, panel: "ViewerPanel", current_scene: Callable[[], Scene]) -> None:
        self._panel, self._session, self._lock = panel, Session(current_scene), threading.RLock()
        self._run = panel.viewer.log_filename.parent.absolute()
        self._problems = {False: "", True: ""}
        gui, (start, stop) = panel.viser_server.gui, panel.span
        self._message = gui.add_markdown("")
        self._inputs: dict[str, tuple[Any, Any]] = {}
        with gui.add_folder("Selection"):
            self._button("Pick a part", lambda: self._pick("part"))
            self._button("Pick an object", lambda: self._pick("object"))
            for name in "parts", "objects":
                self._input(name, gui.add_text(name.title(), "", hint="Numbers. With none, all that moves"))
        with gui.add_folder("Retime", expand_by_default=False):
            self._input("speed", gui.add_number("Speed", 1.0, step=0.05))
            self._input("delay", gui.add_number("Delay", 0.0, step=1))
            self._input("loop", gui.add_vector2("Loop frames", (start, stop), step=1), gui.add_checkbox("Loop", False))
            self._input("loop_blend", gui.add_number("Loop blend", 0.0, min=0, step=1))
            self._input("freeze", gui.add_number("Freeze at", float(start), step=1), gui.add_checkbox("Freeze", False))
            self._input("echo", gui.add_slider("Echoes", *map(int, LIMITS["echo"]), 1, 0))
            self._input("echo_delay", gui.add_number("Echo delay", float(Edit.echo_delay), step=1))
        with gui.add_folder("Show", expand_by_default=False):
            self._input("ghost", gui.add_slider("Ghost", 0.0, 1.0, 0.05, 1.0))
            self._input("ghost_others", gui.add_slider("Ghost others", 0.0, 1.0, 0.05, 1.0))
            self._input("hide", gui.add_checkbox("Hide", False))
            self._input("isolate", gui.add_checkbox("Isolate", False))
            self._input("insert", gui.add_text("Insert run", "", hint="The path of another run"))
            self._input("into", gui.add_text("Into splat", "", hint="The path of a .ply"))
        with gui.add_folder("Move", expand_by_default=False):
            self._gizmo = Gizmo(
                panel.viser_server, lambda **changes: self._act(lambda: self._session.change(**changes))
            )
            self._gizmo.switch.on_update(lambda _: self._act(lambda: None))
            self._input("translate", gui.add_vector3("Translate", (0.0, 0.0, 0.0), step=0.01))
            self._input("rotate", gui.add_vector3("Rotate", (0.0, 0.0, 0.0), step=1))
            self._input("scale", gui.add_number("Scale", 1.0, step=0.05))
        with gui.add_folder("Edits"):
            self._button("Keep, and start another", self._session.keep)
            self._button("Undo", self._session.undo)
            self._button("Clear all", self._session.start_over)
            self._name = gui.add_text("Edit file", "edits.json", hint="In the run's edits folder")
            self._button("Save", self._save)
            self._button("Load", lambda: self._session.start_over(*load_edits(self._file())))
            self._command = gui.add_text("Command", "", hint="Renders these edits. Select it all, and copy")
            self._summary = gui.add_markdown("")
        self._show_command()

    def edited(self) -> EditedScene:
        with self._lock:
            return self._session.edited()

    def report(self, problem: str, rendering: bool = False) -> None:
        if problem != self._problems[rendering]:
            self._problems[rendering] = problem
            self._message.content = "\n\n".join(f"**{_plain(text)}**" for text in self._problems.values() if text)

    def _button(self, label: str, action: Callable[[], object]) -> None:
        self._panel.viser_server.gui.add_button(label).on_click(lambda _: self._act(action))

    def _input(self, name: str, field: Any, switch: Any = None) -> None:
        """With a switch, the edit's value is None while that is off."""

        def change() -> None:
            value = _parsed(name, field.value) if switch is None or switch.value else None
            self._session.change(**{name: value}, **({"loop_blend": 0} if name == "loop" and not value else {}))

        self._inputs[name] = field, switch
        for each in filter(None, (field, switch)):
            each.on_update(lambda event: self._act(change, typing=name) if event.client else None)

    def _act(self, action: Callable[[], object], typing: str = "") -> None:
        with self._panel.viewer.train_lock or nullcontext(), self._lock:
            try:
                notice = action()
                self.report(notice if isinstance(notice, str) else "")
                self._show(typing)
            except Exception as error:  # viser would only print it in the terminal
                self.report(str(error))
        self._panel.viewer._trigger_rerender()

    def _show(self, typing: str) -> None:
        """Brings the controls into line with the edit in hand."""
        edit = self._session.in_hand
        for name, (field, switch) in self._inputs.items():
            value = getattr(edit, name)
            if isinstance(field.value, str):
                value = " ".join(map(str, value)) if isinstance(value, tuple) else str(value or "")
            if name != typing and switch and switch.value != (value is not None):
                switch.value = value is not None
            if name != typing and value not in (None, field.value):
                field.value = value
        self._gizmo.follow(self._session, self._panel.frame)
        self._show_command()

    def _show_command(self) -> None:
        self._command.value = self._session.command(self._run)
        self._summary.content = f"Edits kept: {len(self._session.kept)}"

    def _pick(self, kind: str) -> str:
        """One click at a time, because viser stops the camera from being dragged while it listens for clicks."""

        def select(click: ViewerClick) -> None:
            self._panel.unregister_pointer_cb()
            edited = self._session.edited()
            part = int(Outputs(edited, along_ray(click.origin, click.direction), self._panel.frame).ids)
            if not part:
                raise InputError("That is the background. Pick again, on something that moves.")
            chosen = {"parts": (part,)} if kind == "part" else {"objects": (edited.object_of_part[part],)}
            if self._session.in_hand.insert:  # its selection is among the other run's own numbers
                self._session.keep()
            self._session.change(**{"parts": (), "objects": ()} | chosen)

        self._panel.register_pointer_cb("click", lambda click: self._act(lambda: select(click)))
        return f"Click the {kind} in the picture."

    def _file(self) -> Path:
        name = self._name.value.strip()
        if not re.fullmatch(r"\w[\w .-]*", name):
            raise InputError("Give the edit file a plain name, such as slow.json. It lies in the run's edits folder.")
        return self._run / "edits" / (name.removesuffix(".json") + ".json")

    def _save(self) -> str:
        self._file().parent.mkdir(exist_ok=True)
        save_edits(self._session.edits, self._file())
        return f"Saved {self._file()}"


def _parsed(name: str, value: Any) -> Any:
    if name in ("insert", "into"):
        return Path(value.strip()).expanduser().absolute() if value.strip() else None
    if name in ("parts", "objects"):
        if not re.fullmatch(r"[0-9, ]*", value):
            raise InputError(f"Give the {name} as numbers, such as 2 3.")
        return tuple(map(int, re.findall(r"\d+", value)))
    return value


def _plain(text: str) -> str:
    """viser's markdown runs code in braces and tags, and widens the panel for a long path unless it can break."""
    return re.sub(r"[^A-Za-z0-9 ]", lambda match: f"&#{ord(match[0])};", text.strip().replace("/", "/\u200b"))
