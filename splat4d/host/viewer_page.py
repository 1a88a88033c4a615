"""Keeps the viewer's page from calling other machines. As shipped, it loads an analytics script and a remote logo."""

import re
from dataclasses import dataclass, replace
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

    def queue_message(self, message: Any) -> None:
        """The logo is in the title bar, and the share button would open the viewer to the internet."""
        if isinstance(message, viser._messages.ThemeConfigurationMessage):
            message = replace(message, titlebar_content=None, show_share_button=False)
        super().queue_message(message)


def install() -> None:
    """For the viewers that start from now on."""
    viser.infra.WebsockServer = _Server  # type: ignore[assignment, misc]
