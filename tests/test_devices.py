"""What a GPU needs of the code, as far as a CPU can show it."""

import copy
import dataclasses

import pytest
import torch
import torch._inductor.config
from planted import planted
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.utils import parameters_to_vector
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import imstats
from imstats import ImstatsError
from imstats.devices import compiled, find_device, product, products_in, uses_bfloat16
from imstats.estimation.objective import resampled_objective
from imstats.estimation.source import Source
from imstats.estimation.stepper import Stepper
from imstats.recipes.catalogue import FILTERS, RECIPES
from imstats.sampling.noise import noise_for


def same_parameters(a, b):
    return all(map(torch.equal, a.parameters(), b.parameters()))


@pytest.fixture(scope="module")
def start_of(patches, tmp_path_factory):
    """Each named model, untrained, with a few data and its noise."""
    path = tmp_path_factory.mktemp("patches") / "filtered.h5"
    imstats.make_patches([], path, imstats.PatchSettings(16, count=200, whitening="filter"))

    def start_of(name):
        source, after = (
            imstats.load_patches(path) if name == "mrf" else patches,
            RECIPES[name].after,
        )
        data, init = torch.from_numpy(source.fit[:300]), after and start_of(after)[0]
        model = imstats.start_model(
            name, data, source.preprocessing, init=init, random_start=not init
        )
        noise = noise_for(data, sphere=True)
        return model, noise.label(data), noise

    return start_of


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


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # torch's own, on importing its compiler
@pytest.mark.parametrize("name", RECIPES)
def test_a_compiled_step_has_no_graph_break(name, start_of, generator):
    model, data, noise = start_of(name)
    arguments = data, noise.sample(64, generator), 10, 16, torch.rand((), generator=generator), True
    with products_in(True, data.x.device):
        wanted = resampled_objective(copy.deepcopy(model), *arguments)
        torch.compiler.reset()
        found = torch.compile(resampled_objective, fullgraph=True, backend="eager")(
            model, *arguments
        )
    assert found == wanted


@pytest.mark.parametrize("name", RECIPES)
def test_every_models_step_makes_its_tensors_on_the_device(name, start_of, generator):
    model, data, noise = start_of(name)
    settings = dataclasses.replace(RECIPES[name].tuned, batch=8, noise_batch=64, track_c=True)
    stepper = Stepper(model, Source(data.x, noise), noise, settings, generator)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.device("meta"):
        stepper.step(1.0, 1.0)
        assert stepper.estimate().is_cpu


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:TensorFloat32")
def test_a_compiled_fit_follows_the_plain_one(generator, device):
    """Rounding may resample another noise point, which matters far less than another seed."""
    model, data = planted("two-layer", 4, True, 2000, generator)

    def fitted(compile, seed):
        settings = imstats.TrainSettings(steps=6, compile=compile, seed=seed, check_points=500)
        each = copy.deepcopy(model).to(device)
        imstats.train(each, data.to(device), imstats.SphereNoise(4), settings)
        return parameters_to_vector(each.density.parameters())

    plain, fused, other = fitted("never", 0), fitted("always", 0), fitted("never", 1)
    assert (fused - plain).norm() < 0.1 * (other - plain).norm()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_without_a_compiler_only_a_demand_for_one_fails():
    def double(x):
        return 2 * x

    with torch._inductor.config.patch({"cpp.cxx": ("no-such-compiler",), "fx_graph_cache": False}):
        assert compiled(double, "if-possible")(torch.ones(2)).tolist() == [2, 2]
        with pytest.raises(ImstatsError, match=r"cannot compile here: .*compiler"):
            compiled(double, "always")(torch.ones(2))


@pytest.mark.parametrize("rows", [1, 4001])
@pytest.mark.parametrize("transposed", [False, True])
def test_products_of_every_size_are_as_exact_as_float32_allows(rows, transposed, generator):
    x, weight = (torch.randn(count, 70, generator=generator) for count in (rows, 50))
    with torch.no_grad():
        found = product(x.T.contiguous().T if transposed else x, weight)
    bound = 70 * torch.finfo().eps * (x.abs() @ weight.abs().T)
    assert ((found - x.double() @ weight.double().T).abs() <= bound).all()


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
