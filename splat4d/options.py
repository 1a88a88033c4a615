from dataclasses import fields
from typing import Any


def only[Options](kind: type[Options], config: Any) -> Options:
    """The options of one base of a nerfstudio config, which another process can unpickle without nerfstudio."""
    return kind(**{field.name: getattr(config, field.name) for field in fields(kind)})  # type: ignore[arg-type]
