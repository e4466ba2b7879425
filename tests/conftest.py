import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

# Before any import of torch or NumPy. Tests run side by side, and their arrays are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# So that the processes that tests start find its sitecustomize.py.
_SPEED = str(Path(__file__).parent / "support/speed")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), _SPEED]))

# The same examples on every run, and no deadline, which a busy machine would miss.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

LONGEST = "test_ui.py", "test_faults.py", "test_cluster.py", "test_commands.py"


def pytest_collection_modifyitems(items):
    """The longest files go first, so that workers end together. That needs xdist's --no-loadscope-reorder."""
    items.sort(key=lambda item: LONGEST.index(item.path.name) if item.path.name in LONGEST else len(LONGEST))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.fixture(scope="module", autouse=True)
def libraries_frozen():
    """Or each collection, such as the service's after a swap, would search torch and Dagster for a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """A folder with stand-ins for BERT, GoogLeNet, SigLIP and Stable Diffusion."""
    import standins

    folder = tmp_path_factory.mktemp("weights")
    standins.save_bert(folder / "bert")
    standins.save_googlenet(folder / "googlenet")
    standins.save_towers(folder / "siglip")
    standins.save_stable_diffusion(folder / "sd-turbo")
    return folder
