"""Patch files that stay on disk."""

import itertools
import shutil
import tracemalloc

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from planted import ica, misses, planted

import imstats
from imstats import ImstatsError
from imstats.data.streaming import WINDOW_BLOCKS, shuffled_blocks
from imstats.estimation.source import Source
from imstats.recipes.catalogue import FILTERS

MEMORY = 5e-4  # gigabytes: an eighth of the patches in `patch_file`


@pytest.fixture
def copied(patch_file, tmp_path):
    return shutil.copy(patch_file, tmp_path / "patches.h5")


@given(st.integers(1, 300), st.floats(0, 1), st.integers(0, 2**32))
def test_a_pass_has_every_row_and_none_of_the_holdout(end, share, seed):
    rows = max(1, int(share * end))
    blocks = shuffled_blocks_of(np.arange(end + 9), end, rows, seed, -(-end // rows))
    assert {len(block) for block in blocks} == {rows}
    assert set(np.concatenate(blocks)) == set(range(end))


def shuffled_blocks_of(values, end, rows, seed, count):
    with h5py.File("rows", "w", driver="core", backing_store=False) as file:
        stream = shuffled_blocks(file.create_dataset("rows", data=values), end, rows, seed)
        blocks = list(itertools.islice(stream, count))
        stream.close()
    return blocks


def test_batches_from_a_sorted_file_are_like_the_whole_file(copied, generator):
    with h5py.File(copied, "r+") as file:
        count = len(file["train"]) - file.attrs["holdout_rows"]
        file["train"][:count, 0] = np.linspace(0, 1, count)
    patches = imstats.load_patches(copied, MEMORY)
    stream = map(torch.from_numpy, patches.stream(seed=1))
    source = Source(torch.from_numpy(patches.excerpt().fit), imstats.SphereNoise(32), stream)
    batches = [source.points.x[:256, 0].clone()]  # the rows that checks look at
    for _ in range(600):
        batches.append(source.draw(256, generator).x[:, 0])
        source.renew(256)
    places = torch.stack(batches)
    error = ((1 / WINDOW_BLOCKS + 1 / 256) / 12) ** 0.5
    assert (places.mean(dim=1) - 0.5).abs().max() < 4.5 * error
    # A row that is drawn from λ times on average is missed with probability exp(−λ).
    assert len(places.unique()) > count * (1 - 2 * np.exp(-(places.numel() / count - 1)))


def test_a_planted_model_is_recovered_from_a_window_of_a_tenth(generator, device):
    count, nu = 40_000, 10
    _, data = planted("ica", 3, False, count, generator)
    noise = imstats.GaussianNoise.matching(data.to(device))
    data = data[data.norm(dim=1).argsort()].view(-1, 10, 3)[
        torch.randperm(4000, generator=generator)
    ]
    window = data.flatten(0, 1)[:4000].to(device) * 2  # a wrong start, which must be washed out
    model = imstats.EnergyModel(ica(torch.randn(3, 3, generator=generator)), 3).to(device)
    settings = imstats.TrainSettings(nu=nu, steps=1500, rotation_rates={FILTERS: 0.01})
    stream = itertools.cycle(data.view(-1, 500, 3))
    imstats.train(model, window, noise, settings, stream=stream)
    assert misses(model.density.filters.weight.detach().cpu(), noise.to(data), nu, count).max() < 4


@pytest.mark.parametrize("noise", ["uniform", "adaptive"])
def test_a_streamed_fit_repeats_and_never_holds_the_file(patch_file, device, noise):
    options = {"steps": 20, "device": str(device), "noise": noise}
    patches = imstats.load_patches(patch_file, MEMORY)
    first = imstats.train_model("two-layer", patches, **options)
    tracemalloc.start()
    again = imstats.train_model("two-layer", patches, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < patches.rows.nbytes / 2
    assert all(map(torch.equal, first.model.parameters(), again.model.parameters()))


def test_evaluation_and_figures_leave_the_file_on_disk(patch_file, patches, two_layer, tmp_path):
    streamed = imstats.load_patches(patch_file, MEMORY)
    rows = [imstats.evaluate([two_layer], p, max_temperatures=2) for p in (patches, streamed)]
    assert rows[0] == rows[1]
    assert "train" not in vars(streamed)
    assert np.array_equal(streamed.fit, patches.fit)


def test_a_stream_outlasts_a_new_file_of_its_name(copied, patches):
    streamed = imstats.load_patches(copied, MEMORY)
    imstats.make_patches([], copied, imstats.PatchSettings(size=4, dim=5, count=100))
    assert np.array_equal(streamed.train, patches.train)


def test_a_nan_is_found_when_the_stream_gets_there(copied):
    with h5py.File(copied, "r+") as file:
        file["train"][12_345, 3] = np.nan
    with pytest.raises(ImstatsError, match="holds NaN"):
        imstats.train_model("ica", imstats.load_patches(copied, MEMORY), steps=100, device="cpu")
