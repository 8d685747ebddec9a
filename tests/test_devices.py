"""What a GPU needs of the code, as far as a CPU can show it."""

import copy

import pytest
import torch
from planted import planted
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import imstats
from imstats import ImstatsError
from imstats.devices import find_device, uses_bfloat16
from imstats.estimation.source import Source
from imstats.estimation.stepper import Stepper
from imstats.recipes.catalogue import FILTERS
from imstats.sampling.noise import noise_for


def same_parameters(a, b):
    return all(map(torch.equal, a.parameters(), b.parameters()))


class RecordOperations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.outputs = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        output = operation(*args, **kwargs or {})
        self.outputs.append((operation.overloadpacket.__name__, getattr(output, "dtype", None)))
        return output


def make_stepper(kind, sphere, precision):
    generator = torch.Generator().manual_seed(0)
    model, data = planted(kind, 3, sphere, 100, generator)
    noise = imstats.SphereNoise(3) if sphere else imstats.GaussianNoise.matching(data)
    settings = imstats.TrainSettings(precision=precision, rotation_rates={FILTERS: 0.01})
    return Stepper(model, Source(data, noise), noise, settings, generator)


@pytest.mark.parametrize(("kind", "sphere"), [("two-layer", True), ("ica", False)])
def test_a_step_needs_no_value_on_the_host(kind, sphere):
    """Fake tensors have no values, so .item(), a branch on one or a data-dependent shape raises."""
    stepper = make_stepper(kind, sphere, "bfloat16")
    with FakeTensorMode(allow_non_fake_inputs=True):
        stepper.step(1.0, 1.0)
        with pytest.raises(RuntimeError, match="local_scalar_dense"):
            stepper.estimate().item()


@pytest.mark.parametrize(("kind", "sphere"), [("two-layer", True), ("ica", False)])
def test_a_fit_makes_every_tensor_on_the_device_of_its_data(generator, kind, sphere):
    model, data = planted(kind, 3, sphere, 100, generator)
    twin, settings = (
        copy.deepcopy(model),
        imstats.TrainSettings(steps=3, rotation_rates={FILTERS: 0.1}),
    )
    for each, default in [(model, "cpu"), (twin, "meta")]:
        with torch.device(default):  # under meta, a tensor made without a device has no values
            noise = imstats.SphereNoise(3) if sphere else imstats.GaussianNoise.matching(data)
            imstats.train(each, data, noise, settings, holdout=data)
    assert same_parameters(model, twin)


def test_only_products_are_in_bfloat16():
    stepper = make_stepper("two-layer", True, "bfloat16")
    with RecordOperations() as record:
        stepper.estimate()
    reduced = {name for name, dtype in record.outputs if dtype == torch.bfloat16}
    assert {"mm"} <= reduced <= {"mm", "t", "_to_copy"}


def test_devices_are_chosen_by_what_is_there(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert find_device("auto").type == "cuda"
    for name, cause in [("cuda:1", "no GPU"), ("gpu", "must be"), ("cuda:x", "must be")]:
        with pytest.raises(ImstatsError, match=cause):
            find_device(name)
    for present in (False, True):
        monkeypatch.setattr(torch.cpu, "get_capabilities", {"avx512_bf16": present}.copy)
        assert uses_bfloat16("auto", torch.device("cpu"), 160) == present


def test_under_torchrun_each_process_takes_its_own_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert [find_device(name).index for name in ("auto", "cuda", "cuda:1")] == [2, 2, 1]


class OnApple(torch.Tensor):
    """Stands in for MPS: what is computed from it stays on it, and may not be float64."""

    is_mps = True

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        with torch._C.DisableTorchFunctionSubclass():
            if function is torch.Tensor.cpu:
                return result.as_subclass(torch.Tensor)
            for value in tree_leaves(result):
                assert not (torch.is_tensor(value) and value.dtype == torch.float64), function
        return result


def test_no_float64_goes_to_apples_mps(generator):
    model, data = planted("ica", 3, False, 300, generator)
    data = data.as_subclass(OnApple)
    with pytest.raises(AssertionError):
        data.double()
    for adaptive in (False, True):
        noise = noise_for(data, sphere=False)
        settings = imstats.TrainSettings(
            steps=2, adaptive=adaptive, noise_batch=16, check_points=50
        )
        assert imstats.train(model, data, noise, settings).checks[-1].step == 2
    found = imstats.ais_log_z(model, data, noise, max_temperatures=50).forward
    assert abs(found.log_z - imstats.exact_log_z(model)) < 4 * found.se
    assert imstats.fit(model.density, data, nu=1).model.c.dtype == torch.float64
    with pytest.raises(ImstatsError, match="must be auto, cpu"):
        find_device("mps")
