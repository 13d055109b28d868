"""A `torch` for setup.py to question, on a machine that may have neither torch nor a GPU."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

import setuptools
from setuptools.command.build_ext import build_ext

from archmatrix.frameworks.torch.pretend_torch import TorchVersion

unknown_names: list[str] = []
"""What setup.py asked that this torch has no answer to."""


class TorchExtension(setuptools.Extension):
    """What CppExtension and CUDAExtension give here: their arguments, and nothing of torch's."""

    def __init__(self, name: str, sources: Iterable[Any], *args: Any, **options: Any) -> None:
        options.pop("dlink", None)  # relocatable code gets its device link unasked
        options.pop("dlink_libraries", None)
        super().__init__(name, [os.fspath(source) for source in sources], *args, **options)


class _BuildExtension(build_ext):
    @classmethod
    def with_options(cls, **options: object) -> type[_BuildExtension]:
        return cls


class _Unknown(ModuleType):
    """A module of torch. A name that it lacks gives another such module, and so does a call."""

    __path__: list[str] = []  # noqa: RUF012

    def __getattr__(self, name: str) -> _Unknown:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Unknown(f"{self.__name__}.{name}")

    def __call__(self, *args: object, **options: object) -> _Unknown:
        return self

    def __bool__(self) -> bool:
        unknown_names.append(self.__name__)
        return False

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return ()  # setup.py may import its package, whose classes derive from torch's


class _Finder(Loader):
    """Gives the modules of torch that `install` has not made."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.startswith("torch.") else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Unknown(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Do nothing, as it has no code."""


def _add(name: str, **values: object) -> None:
    module = _Unknown(name)
    vars(module).update(values)
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


def install(*, version: str, flavour: str, toolkit: str, home: str, chips: Sequence[str]) -> None:
    """Make `import torch` give one of this flavour, whose toolkit is at `home`, with these GPUs."""
    is_cuda = flavour == "cuda"
    is_rocm = flavour == "rocm"
    _add("torch", __version__=TorchVersion(version), compiled_with_cxx11_abi=lambda: True)
    _add(
        "torch.version",
        __version__=version,
        cuda=toolkit if is_cuda else None,
        hip=f"{toolkit}.0" if is_rocm else None,
        rocm=f"{toolkit}.0" if is_rocm else None,
        xpu=None,
        debug=False,
    )
    _add("torch._C", _GLIBCXX_USE_CXX11_ABI=True)
    _add("torch.__config__", parallel_info=lambda: "ATen parallel backend: OpenMP")
    _add_devices(chips)
    _add("torch.utils", cmake_prefix_path=f"{home}/torch/share/cmake")
    _add(
        "torch.utils.cpp_extension",
        CppExtension=TorchExtension,
        CUDAExtension=TorchExtension,
        BuildExtension=_BuildExtension,
        CUDA_HOME=home if is_cuda else None,
        ROCM_HOME=home if is_rocm else None,
        HIP_HOME=home if is_rocm else None,
        IS_HIP_EXTENSION=is_rocm,
        IS_LINUX=True,
        IS_MACOS=False,
        IS_WINDOWS=False,
        COMMON_NVCC_FLAGS=list(HALF_SWITCHES),
        TORCH_LIB_PATH=f"{home}/torch/lib",
        include_paths=lambda *args, **options: [f"{home}/include"],
        library_paths=lambda *args, **options: [f"{home}/lib"],
        _get_cuda_arch_flags=lambda *args: [],
    )
    sys.meta_path.insert(0, _Finder())


HALF_SWITCHES = (
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
)


def removed_flags() -> list[str]:
    """Return the flags that setup.py has taken out of the builder's own list."""
    remaining = sys.modules["torch.utils.cpp_extension"].COMMON_NVCC_FLAGS
    return [flag for flag in HALF_SWITCHES if flag not in remaining]


def _add_devices(chips: Sequence[str]) -> None:
    def capability(device: object = None) -> tuple[int, int]:
        chip = chips[device if isinstance(device, int) else 0]
        return divmod(int(chip.removeprefix("sm_")), 10) if chip.startswith("sm_") else (9, 4)

    def properties(device: object = None) -> SimpleNamespace:
        major, minor = capability(device)
        return SimpleNamespace(major=major, minor=minor, name=chips[0], gcnArchName=chips[0])

    _add(
        "torch.cuda",
        is_available=lambda: bool(chips),
        device_count=lambda: len(chips),
        current_device=lambda: 0,
        get_arch_list=lambda: list(chips),
        get_device_capability=capability,
        get_device_properties=properties,
    )
    _add("torch.backends")
    _add("torch.backends.cuda", is_built=lambda: bool(chips))
    _add("torch.backends.openmp", is_available=lambda: True)
    for name in ("torch.backends.mps", "torch.xpu"):
        _add(name, is_available=lambda: False, is_built=lambda: False)
