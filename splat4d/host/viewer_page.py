"""Keeps the viewer's page from calling other machines. As shipped, it loads an analytics script and a remote logo."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import viser
from viser.infra import WebsockServer

POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"
"""With which the browser itself refuses any other address."""


@dataclass(frozen=True)
class _Served:
    """As much of a path as viser's server uses."""

    root: Path
    name: str = ""

    def __truediv__(self, name: str) -> "_Served":
        return _Served(self.root, name)

    def exists(self) -> bool:
        return ".." not in Path(self.name).parts and (self.root / self.name).is_file()

    def read_bytes(self) -> bytes:
        content = (self.root / self.name).read_bytes()
        if self.name != "index.html":
            return content
        policy = f'<meta http-equiv="Content-Security-Policy" content="{POLICY}" />'.encode()
        return re.sub(rb"<!-- Google tag.*?(?=<meta charset)", policy, content, flags=re.DOTALL)


class _Server(WebsockServer):
    def __init__(self, *args: Any, http_server_root: Path, **kwargs: Any) -> None:
        root: Any = _Served(http_server_root)
        super().__init__(*args, **kwargs | {"http_server_root": root})


def serve_without_analytics() -> None:
    """For the viewers that start from now on."""
    viser.infra.WebsockServer = _Server  # type: ignore[assignment, misc]


def drop_remote_parts(server: viser.ViserServer) -> None:
    """nerfstudio's theme, without its title bar, or the button that would open the viewer to the internet."""
    server.gui.configure_theme(
        control_layout="collapsible", dark_mode=True, brand_color=(255, 211, 105), show_share_button=False
    )
