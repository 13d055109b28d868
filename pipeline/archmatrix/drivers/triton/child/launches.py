"""Turns each launch of a Triton kernel into a compile, and checks it against the chip's limits."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from archmatrix.drivers.triton.child import errors
from archmatrix.drivers.triton.child.protocol import CompiledEntry, Request, Result

# An autotuner passes over a config that fails in one of these ways.
_TOLERATED = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


def _triton_release() -> tuple[int, ...]:
    return tuple(int(number) for number in triton.__version__.split(".")[:2])


def _torch_device() -> Any:
    import torch  # here, since a project may do without it

    return torch.device("cuda", 0)


def _idle_launcher(*_: object) -> Callable[..., None]:
    return lambda *_: None


def _stand_in_driver(request: Request) -> SimpleNamespace:
    """Return a driver that answers for the chip, and on which a launch does nothing."""
    facts = request["facts"]
    chip = request["chip"]
    arch = int(chip[3:]) if request["backend"] == "cuda" else chip
    target = GPUTarget(request["backend"], arch, facts["warp_size"])
    properties = {
        "max_shared_mem": facts.get("shared_bytes", 1 << 30),
        "multiprocessor_count": facts["processors"],
        "max_num_regs": 65536,
        "max_threads_per_sm": 2048,
        "warpSize": facts["warp_size"],
        "arch": chip,
    }
    # A loaded binary is a module, a function, its registers and spills, and from 3.4 its most
    # threads.
    loaded: tuple[int, ...] = (0, 0, 32, 0)
    if _triton_release() >= (3, 4):
        loaded += (facts["threads"],)
    utils = SimpleNamespace(
        get_device_properties=lambda device: properties,
        load_binary=lambda *_: loaded,
        unload_module=lambda *_: None,
    )
    return SimpleNamespace(
        utils=utils,
        get_current_target=lambda: target,
        get_current_device=lambda: 0,
        set_current_device=lambda device: None,
        get_current_stream=lambda device=0: 0,
        get_active_torch_device=_torch_device,
        get_benchmarker=lambda: None,
        launcher_cls=_idle_launcher,
    )


def _describe(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    """Return a launch's types, constants and options, as in `add(fp16, BLOCK=128, num_warps=4)`."""
    given = dict(zip(function.arg_names, arguments, strict=False)) | keywords
    constants = {parameter.name for parameter in function.params if parameter.is_constexpr}
    types = []
    settings = []
    for name, value in given.items():
        if hasattr(value, "data_ptr"):
            dtype = str(value.dtype).removeprefix("torch.")
            if dtype not in types:
                types.append(dtype)
        is_option = name not in function.arg_names
        if (name in constants or is_option) and value is not None:
            shown = getattr(value, "__name__", value)
            settings.append(f"{name}={shown}")
    listed = ", ".join(types + settings)
    return f"{function.__name__}({listed})"


def _referenced_values(function: Any) -> Iterator[object]:
    """Yield the globals that a kernel's source names, and what it may take from their modules."""
    code = function.fn.__code__
    scope = function.fn.__globals__ | inspect.getclosurevars(function.fn).nonlocals
    values = [scope[name] for name in (*code.co_names, *code.co_freevars) if name in scope]
    for value in values:  # grows as modules are found
        if isinstance(value, ModuleType):
            members = [vars(value)[name] for name in code.co_names if name in vars(value)]
            seen = {id(each) for each in values}
            values += [member for member in members if id(member) not in seen]
        yield value


class Recorder:
    """Replaces Triton's driver, launcher and autotuner, from its making until the process ends."""

    def __init__(
        self, request: Request, folder: Path, result: Result, is_projects: Callable[[str], bool]
    ) -> None:
        self._request = request
        self._folder = folder
        self._result = result
        self._is_projects = is_projects
        self.functions: list[Any] = []
        self._saved: set[int] = set()
        self._original_init = JITFunction.__init__
        self._original_run = JITFunction.run
        self._patch_triton()

    def _patch_triton(self) -> None:
        def init(function: Any, *arguments: Any, **keywords: Any) -> None:
            self._original_init(function, *arguments, **keywords)
            self._note_definition(function)

        def run(function: Any, /, *arguments: Any, grid: Any, warmup: bool, **keywords: Any) -> Any:
            return self._launch(function, arguments, keywords, grid)

        def autotune(tuner: Any, /, *arguments: Any, **keywords: Any) -> Any:
            return self._autotune(tuner, arguments, keywords)

        triton.runtime.driver.set_active(_stand_in_driver(self._request))
        JITFunction.__init__ = init
        JITFunction.run = run
        Autotuner.run = autotune

    def _note_definition(self, function: Any) -> None:
        self.functions.append(function)
        if self._is_projects(function.fn.__code__.co_filename):
            place = str(errors.definition_of(function))
            self._result["imported"][place] = function.__name__

    def _note_reached(self, value: Any) -> None:
        """If the value is a kernel, note that a launch reaches it and those that it names."""
        if isinstance(value, triton.language.constexpr):
            value = getattr(value, "value", value)
        if not isinstance(value, JITFunction):
            return
        place = str(errors.definition_of(value))
        if place in self._result["reached"]:
            return
        self._result["reached"].append(place)
        for other in _referenced_values(value):
            self._note_reached(other)

    def _launch(
        self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], grid: Any
    ) -> Any:
        """Compile a kernel for these arguments, and save it instead of running it."""
        about = _describe(function, arguments, keywords)
        for value in (function, *arguments, *keywords.values()):
            self._note_reached(value)
        try:
            kernel = self._original_run(function, *arguments, grid=grid, warmup=True, **keywords)
            self._check_limits(kernel.metadata)
        except Exception as error:
            launch = errors.Launch(function=function, about=about)
            error.launch = launch  # type: ignore[attr-defined]
            if type(error).__name__ in _TOLERATED:
                self._result["misfits"][about] = errors.reason(error)
            raise
        if id(kernel) not in self._saved:  # Triton keeps one object for each specialisation
            self._saved.add(id(kernel))
            self._save(kernel, about)
        return kernel

    def _check_limits(self, metadata: Any) -> None:
        facts = self._request["facts"]
        threads = metadata.num_warps * facts["warp_size"]
        columns = getattr(metadata, "tmem_size", None) or 0
        _check_limit("bytes of shared memory", metadata.shared, facts.get("shared_bytes"))
        _check_limit("threads", threads, facts["threads"])
        _check_limit("columns of tensor memory", columns, facts.get("tensor_memory"))

    def _save(self, kernel: Any, about: str) -> None:
        stem = self._folder / f"{len(self._saved)}-{kernel.name[:100]}"
        kind = "cubin" if "cubin" in kernel.asm else "hsaco"
        binary = f"{stem}.{kind}"
        Path(binary).write_bytes(kernel.asm[kind])
        ptx = ""
        if kind == "cubin":
            ptx = f"{stem}.ptx"
            Path(ptx).write_text(kernel.asm["ptx"])
        entry = CompiledEntry(
            about=about, binary=binary, ptx=ptx, shared_bytes=kernel.metadata.shared
        )
        self._result["compiled"].append(entry)

    def _autotune(self, tuner: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Compile every config that the tuner would time, and go on with the first that fits."""
        tuner.nargs = dict(zip(tuner.arg_names, arguments, strict=False))
        configs = tuner.configs
        if len(configs) > 1:
            configs = tuner.prune_configs(keywords)
        fitting = []
        refusals = []
        for config in configs:
            if config.pre_hook:
                config.pre_hook({**tuner.nargs, **keywords, **config.all_kwargs()})
            try:
                kernel = tuner.fn.run(*arguments, **keywords, **config.all_kwargs())
            except Exception as error:
                if type(error).__name__ not in _TOLERATED:
                    raise
                refusals.append(error)
            else:
                fitting.append((config, kernel))
        if not fitting:
            first_refusal = refusals[0]
            first_refusal.other_configs = refusals[1:]  # type: ignore[attr-defined]
            raise first_refusal
        tuner.best_config, kernel = fitting[0]
        return kernel


def _check_limit(resource: str, used: int, limit: int | None) -> None:
    if limit is not None and used > limit:
        raise OutOfResources(used, limit, resource)
