import os
import shutil
import tempfile
from pathlib import Path

import hypothesis
import pytest

os.environ["JAX_PLATFORMS"] = "cpu"  # Nothing may look for an accelerator or a cluster.
os.environ.setdefault("OMP_NUM_THREADS", "1")

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # Workers and subprocesses share one fresh cache.
        cache = os.environ["MICROSEG_CACHE"] = tempfile.mkdtemp(prefix="microseg-tests-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


@pytest.fixture
def real_data():
    def find(name):
        path = Path(os.environ.get("MICROSEG_TEST_DATA", "/nowhere")) / name
        if not path.exists():
            pytest.skip(f"MICROSEG_TEST_DATA holds no {name}")
        return path

    return find


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A finished tiny run. Copy it before changing it."""
    from helpers import tiny

    import microseg_jax as ms

    workdir = tmp_path_factory.mktemp("trained")
    ms.train(tiny(), workdir)
    return workdir


@pytest.fixture(scope="session")
def dark_finder(tmp_path_factory):
    """A saved model that marks dark pixels, tile by tile."""
    from helpers import darkness_model

    folder = tmp_path_factory.mktemp("dark_finder")
    darkness_model().save(folder)
    return folder
