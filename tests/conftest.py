import os

import pytest

# The fits here are too small to gain from threads, and on a busy machine threads that wait for each other crawl.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def _own_feature_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STEADFIT_CACHE", str(tmp_path_factory.mktemp("features")))
        yield


@pytest.fixture(scope="session")
def text_encoder():
    """The default one. CI must have it; elsewhere the tests that need it are skipped when offline."""
    from steadfit.errors import InputError
    from steadfit.models.pretrained import Backbone
    from steadfit.pipeline.plan import TEXT_ENCODER

    try:
        return Backbone.resolve(TEXT_ENCODER)
    except InputError:
        if os.environ.get("CI"):
            raise
        pytest.skip("the text encoder cannot be downloaded")
