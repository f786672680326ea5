"""Which drivers run which GPUs. A driver comes with the image, or from the VM extension that `gpuDriver` adds."""

AMD_MODELS = frozenset({"MI25", "MI300X", "V620", "V710"})

_BEFORE_TURING = frozenset({"M60", "P40", "P100", "V100"})
"""Turing and Hopper are generations of NVIDIA's GPUs. The still older K80 is left out, since no image runs it."""
_TURING_TO_HOPPER = frozenset({"T4", "A100", "H100", "H200"})
_NEED_GRID = frozenset({"A10", "RTXPRO6000"})
"""Azure hands these to a VM as virtual GPUs, which only its own build of NVIDIA's GRID driver runs."""

_RUN_BY_IMAGE_DRIVER = {
    # NVIDIA's open kernel modules leave out the older GPUs (Azure/azhpc-images#406).
    # No image's driver runs the A10, which needs GRID (Azure/azhpc-images#398).
    "open": _TURING_TO_HOPPER,
    "closed": _BEFORE_TURING | _TURING_TO_HOPPER,
    "grace": frozenset({"GB200", "GB300"}),
    "rocm": frozenset({"MI300X"}),
}
"""This maps each value of the `gpuDriver` column in images.csv to the GPUs that such a driver runs."""

# These follow the list in Azure/azhpc-extensions of what each extension installs. That list predates Hopper (H100 and
# H200), which is included here because it takes the same driver as the A100.
_RUN_BY_NVIDIA_EXTENSION = _BEFORE_TURING | _TURING_TO_HOPPER | {"K80", "A10"}
_RUN_BY_AMD_EXTENSION_ON_LINUX = frozenset({"V710"})
_RUN_BY_AMD_EXTENSION_ON_WINDOWS = frozenset({"MI25", "V620", "V710"})


def make_of(model: str) -> str:
    """Returns the make of a GPU model, spelt as a pool's `gpuDriver` spells it."""
    return "amd" if model in AMD_MODELS else "nvidia"


def needs_grid_driver(model: str) -> bool:
    return model in _NEED_GRID


def image_driver_runs(driver: str, model: str) -> bool:
    return model in _RUN_BY_IMAGE_DRIVER.get(driver, ())


def extension_runs(model: str, *, on_windows: bool) -> bool:
    """Tells whether the VM extension of the GPU's make is known to have a driver for it."""
    if model not in AMD_MODELS:
        return model in _RUN_BY_NVIDIA_EXTENSION
    if on_windows:
        return model in _RUN_BY_AMD_EXTENSION_ON_WINDOWS
    return model in _RUN_BY_AMD_EXTENSION_ON_LINUX
