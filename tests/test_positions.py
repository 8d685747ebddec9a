import itertools
from unittest import mock

import h5py
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from imstats.data import positions, shuffling

seeds = st.integers(0, 2**32)


@given(st.integers(0, 3000), st.integers(2, 100))
def test_regions_lie_in_the_image_and_share_no_column(width, size):
    covered = [
        {start + offset for start in starts for offset in (0, size - 1)} | set(starts.tolist())
        for starts in positions.region_columns(width, size)
    ]
    assert all(0 <= column < width for columns in covered for column in columns)
    assert all(a.isdisjoint(b) for a, b in itertools.combinations(covered, 2))


def test_validation_is_the_middle_fifth():
    starts = positions.region_columns(1000, 25)[positions.Part.VALIDATION]
    assert (starts[0], starts[-1] + 25) == (400, 600)


@given(seeds, st.integers(2, 12))
def test_a_level_brackets_the_variance_of_its_patch(seed, size):
    image = np.random.default_rng(seed).normal(3, 1, (300, 31)).astype(np.float32)
    variance = sliding_window_view(image, (size, size)).var(axis=(2, 3), dtype=np.float64)
    levels = positions.contrast_levels(image, size).astype(int)
    assert (positions.level_variance(levels) <= variance * 1.00001).all()
    assert (positions.level_variance(levels + 1) >= variance / 1.00001).all()


@given(st.lists(st.integers(0, 10**11), min_size=1).filter(sum), st.floats(0, 1), seeds)
def test_apportioning_is_whole_proportional_and_within_room(room, share, seed):
    total, room = int(share * sum(room)), np.array(room)
    counts = positions.apportion(total, room, np.random.default_rng(seed))
    assert counts.sum() == total
    assert (counts <= room).all()
    assert np.abs(counts - room * (total / room.sum())).max() < 1.001


@given(st.integers(1, 400), st.integers(1, 60), st.lists(st.integers(0, 400), max_size=5), seeds)
def test_shuffling_loses_no_row_and_touches_no_other(count, bucket, cuts, seed):
    with (
        mock.patch.object(shuffling, "BUCKET_BYTES", 4 * bucket),
        h5py.File("rows", "w", driver="core", backing_store=False) as file,
    ):
        dataset = file.create_dataset("rows", (count + 6, 1), int, fillvalue=-1)
        writer = shuffling.ShuffledWriter([dataset], 3, count, np.random.default_rng(seed))
        for chunk in np.split(np.arange(count)[:, None], sorted(cuts)):
            writer.write(chunk)
        writer.finish()
        assert sorted(dataset[3:-3, 0]) == list(range(count))
        assert (dataset[()] == -1).sum() == 6


def test_rows_are_shuffled_across_buckets_and_stay_paired(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffling, "BUCKET_BYTES", 4 * 300)
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        datasets = [file.create_dataset(name, (2005, 1), int) for name in "ab"]
        writer = shuffling.ShuffledWriter(datasets, 5, 2000, np.random.default_rng(0))
        for chunk in np.split(np.arange(2000)[:, None], [3, 700, 701, 1500]):
            writer.write(chunk, -chunk)
        writer.finish()
        first, second = (dataset[5:, 0] for dataset in datasets)
    assert sorted(first) == list(range(2000))
    assert np.array_equal(first, -second)
    for neighbour in (np.arange(2000), np.roll(first, 1)):
        assert abs(np.corrcoef(first, neighbour)[0, 1]) < 4 / np.sqrt(2000)
