"""Seeded damage to one file of a recording."""

import random
import re
from contextlib import contextmanager

TEXT = ".json", ".toml", ".yml", ".txt", ""
VALUE = rb'"[^"]*"|\[[^][]*\]|-?\d[\d.e+-]*|\w+'
STRANGERS = b'0 -1 0.5 1e308 1e-320 99999999999 NaN nan null true [] {} [[1]] "" "x" "a\\nb" "\\u0000"'.split()


@contextmanager
def damaged(folder, seed):
    """Each kind of file is as likely as another, so a few calibrations are not lost among many pictures."""
    rng, files = random.Random(seed), sorted(file for file in folder.rglob("*") if file.is_file())
    kind = rng.choice(sorted({(file.suffix, file.parent == folder) for file in files}))
    file = rng.choice([file for file in files if (file.suffix, file.parent == folder) == kind])
    original = file.read_bytes()
    data, choice = bytearray(original), rng.random()
    if choice < 0.15:
        del data[rng.randrange(len(data)) :]
    elif file.suffix in TEXT and choice < 0.9:
        start, stop = rng.choice([match.span() for match in re.finditer(VALUE, original)])
        data[start:stop] = rng.choice(STRANGERS)
    else:
        for _ in range(rng.choice([1, 3, 10])):  # headers are at either end
            place = rng.randrange(min(len(data), rng.choice([200, 1000, len(data)]))) * rng.choice([1, 1, -1])
            data[place] = rng.choice([0, 255, rng.randrange(256)])
    file.unlink()  # a reader may still have it mapped
    if choice > 0.04:
        file.write_bytes(data)
    try:
        yield
    except Exception as error:
        raise AssertionError(f"with seed {seed}, which damaged {file.relative_to(folder)}") from error
    file.unlink(missing_ok=True)
    file.write_bytes(original)
