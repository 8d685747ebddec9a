import hypothesis
import pytest
import torch
from images import SMALL, write_textures

import imstats
from imstats.devices import find_device

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the fits run: cpu or cuda")


@pytest.fixture(scope="session")
def device(request):
    return find_device(request.config.getoption("--device"))


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


@pytest.fixture(scope="session")
def image_folder(tmp_path_factory):
    return write_textures(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="session")
def patch_file(tmp_path_factory):
    """Small patches of the default photographs."""
    path = tmp_path_factory.mktemp("patches") / "patches.h5"
    imstats.make_patches([], path, imstats.PatchSettings(size=10, dim=32, count=30_000))
    return path


@pytest.fixture(scope="session")
def patches(patch_file):
    return imstats.load_patches(patch_file)


@pytest.fixture(scope="session")
def other_patch_file(tmp_path_factory, image_folder):
    """As many dimensions as `patch_file`, under another whitening."""
    path = tmp_path_factory.mktemp("patches") / "other.h5"
    imstats.make_patches(image_folder, path, imstats.PatchSettings(**SMALL | {"dim": 32}))
    return path


@pytest.fixture(scope="session")
def two_layer(patches, device):
    return imstats.train_model("two-layer", patches, steps=600, device=str(device)).model.cpu()


@pytest.fixture(scope="session")
def model_file(tmp_path_factory, two_layer):
    path = tmp_path_factory.mktemp("models") / "two-layer.h5"
    imstats.save_model(two_layer, path)
    return path
