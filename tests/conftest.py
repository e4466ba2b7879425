import pytest
import standins


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """A folder with stand-ins for BERT, GoogLeNet and Stable Diffusion."""
    folder = tmp_path_factory.mktemp("weights")
    standins.save_bert(folder / "bert")
    standins.save_googlenet(folder / "googlenet")
    standins.save_stable_diffusion(folder / "sd-turbo")
    return folder
