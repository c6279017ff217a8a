import gc
import os

import pytest

# The fits here are too small to gain from threads, and on a busy machine threads that wait for each other crawl.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_finish():
    """Trainer collects garbage for each training, and would walk the imported libraries' million objects each time."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _own_feature_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STEADFIT_CACHE", str(tmp_path_factory.mktemp("features")))
        yield


@pytest.fixture
def offline(monkeypatch):
    from huggingface_hub import constants, utils

    reset = getattr(utils, "reset_sessions", lambda: None)  # older clients read the flag when they make a session
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    reset()
    yield
    reset()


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
