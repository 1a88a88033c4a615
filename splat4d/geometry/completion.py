"""Uses what a recording supplies, and computes the rest."""

from splat4d.geometry.settings import GeometrySettings
from splat4d.recording import Recording


def complete(train: Recording, held_out: Recording, settings: GeometrySettings) -> tuple[Recording, Recording]:
    if not train.posed:
        train, held_out = train.within(settings.max_size), held_out.within(settings.max_size)
    return train, held_out
