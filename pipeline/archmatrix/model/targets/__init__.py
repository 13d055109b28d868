"""How each family of hardware names its targets, and which code runs on which device."""

from .amdgpu import AmdGpu
from .base import Scheme
from .cpu import Cpu
from .nvidia import Nvidia
from .spirv import Spirv

SCHEMES: dict[str, Scheme] = {
    "plain": Scheme(),
    "nvidia": Nvidia(),
    "amdgpu": AmdGpu(),
    "cpu": Cpu(),
    "spirv": Spirv(),
}

__all__ = ["SCHEMES", "Scheme"]
