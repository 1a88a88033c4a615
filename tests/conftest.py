import pytest
from hypothesis import settings

from splat4d.render import cuda

import reference
import rigs

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def gsplat_in_torch():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuda, "gsplat", reference.GSPLAT)
        yield


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def scene():
    """Of the small demo rig."""
    return rigs.fitted(rigs.guarded_splits()).scene


@pytest.fixture(scope="session")
def rig_run(scene, tmp_path_factory):
    return rigs.write_run(scene, tmp_path_factory.mktemp("rig run"))
