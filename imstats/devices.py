"""Where the work runs, in what precision it multiplies matrices, and how a GPU is kept busy."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import torch

from imstats.errors import ImstatsError, require

MIN_BFLOAT16_DIM = 32  # smaller products gain no speed for the precision that they lose
LARGE_PRODUCT = 2**23  # multiplications
AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
CALLS_BEFORE_RECORDING = 3  # they make what is made on first use, such as Adam's moments

CompileName = Literal["never", "if-possible", "always"]


def find_device(name: str) -> torch.device:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N`. Under torchrun, each process has its own GPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, colon, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or (colon and not index.isdecimal())):
        raise ImstatsError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    if kind == "cpu":
        return torch.device("cpu")
    index = index or os.environ.get("LOCAL_RANK", "0")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    require(
        int(index) < count,
        f"no GPU for --device {name}: PyTorch {torch.__version__} finds {count} CUDA devices",
    )
    return torch.device("cuda", int(index))


def for_float64(values: torch.Tensor) -> torch.Tensor:
    """`values`, on a device that has float64. Apple's MPS has none."""
    return values.cpu() if values.is_mps else values


def uses_bfloat16(precision: str, device: torch.device, dim: int) -> bool:
    """With `auto`, only where the hardware multiplies bfloat16 itself: emulation is slow."""
    if precision != "auto":
        return precision == "bfloat16"
    if dim < MIN_BFLOAT16_DIM:
        return False
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def products_in(bfloat16: bool, device: torch.device) -> torch.autocast:
    """A context in which matrix products are in bfloat16, or stay as they are."""
    # Autocast's cache would reuse, for a gradient, weights that were cast without one.
    return torch.autocast(device.type, torch.bfloat16, bfloat16, cache_enabled=False)


def product(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """x Wᵀ, in the precision of W: under autocast, only the product itself is in bfloat16."""
    scoring = not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
    large = x.ndim == 2 and len(x) * weight.numel() >= LARGE_PRODUCT
    if AVX512 and x.is_cpu and x.dtype == torch.float32 and scoring and large:
        # MKL leaves AMD's AVX-512 unused. A dilated 1×1 convolution goes to oneDNN, which uses it.
        image, kernel = (a.permute(0, 3, 1, 2) for a in (x[None, :, None], weight[:, None, None]))
        return torch.conv2d(image, kernel, dilation=2)[0, :, :, 0].T
    return torch.nn.functional.linear(x, weight).to(weight.dtype)


def compiled(function: Callable[..., Any], when: CompileName) -> Callable[..., Any]:
    """`function` with its elementwise work fused, which needs a C++ compiler and some seconds."""
    if when == "never":
        return function
    from torch._dynamo.exc import ShortenTraceback

    chosen = torch.compile(function, dynamic=False)

    def run(*arguments: Any) -> Any:
        nonlocal chosen
        try:
            return chosen(*arguments)
        except ShortenTraceback as error:
            cause = str(error).strip().splitlines()[0]
            require(when == "if-possible", f"cannot compile here: {cause}")
            chosen = function
            return function(*arguments)

    return run


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """For work that is spread over threads in whole pieces, which they then do not share out."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def replayed(work: Callable[[], None], generator: torch.Generator) -> Callable[[], None]:
    """`work`, which on a GPU is recorded once as a CUDA graph and then replayed.

    Launching a hundred small kernels from Python takes far longer than running them. `work` must
    have fixed shapes, keep all its state in place in tensors, and draw only from `generator`.
    """
    if generator.device.type != "cuda":
        return work
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(generator.device)
    graph.register_generator_state(generator)
    calls = 0

    def run() -> None:
        nonlocal calls
        calls += 1
        with torch.cuda.device(generator.device):
            if calls <= CALLS_BEFORE_RECORDING:
                stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(stream):
                    work()
                torch.cuda.current_stream().wait_stream(stream)
                return
            if calls == CALLS_BEFORE_RECORDING + 1:
                gc.collect()  # freeing an earlier graph during the recording would spoil it
                # NCCL has a thread of its own, whose calls would spoil it too.
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    work()
            graph.replay()

    return run
