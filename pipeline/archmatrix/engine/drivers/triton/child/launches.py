"""Turns each launch of a Triton kernel into a compile for the chip, and holds the result to the chip's limits."""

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

from archmatrix.engine.drivers.triton.child import errors
from archmatrix.engine.drivers.triton.child.protocol import CompiledEntry, Request, Result

# An autotuner passes over a config that fails in one of these ways.
_TOLERATED = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


def _stand_in_driver(request: Request) -> SimpleNamespace:
    """Return a driver that answers for the chip, and on which a launch does nothing."""
    facts, chip = request["facts"], request["chip"]
    target = GPUTarget(
        request["backend"],
        int(chip[3:]) if request["backend"] == "cuda" else chip,
        facts["warp_size"],
    )
    properties = {
        "max_shared_mem": facts.get("shared_bytes", 1 << 30),
        "multiprocessor_count": facts["processors"],
        "max_num_regs": 65536,
        "max_threads_per_sm": 2048,
        "warpSize": facts["warp_size"],
        "arch": chip,
    }
    # A module, a function, its registers and spills, and from 3.4 its most threads.
    handles = (0, 0, 32, 0, facts["threads"])[
        : 5 if tuple(map(int, triton.__version__.split(".")[:2])) >= (3, 4) else 4
    ]
    utils = SimpleNamespace(
        get_device_properties=lambda device: properties,
        load_binary=lambda *_: handles,
        unload_module=lambda *_: None,
    )
    return SimpleNamespace(
        utils=utils,
        get_current_target=lambda: target,
        get_current_device=lambda: 0,
        set_current_device=lambda device: None,
        get_current_stream=lambda device=0: 0,
        get_active_torch_device=lambda: __import__("torch").device("cuda", 0),
        get_benchmarker=lambda: None,
        launcher_cls=lambda *_: lambda *_: None,
    )


def _describe(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    """Return a launch as its types, constants and options, such as `add(fp16, fp16, BLOCK=128, num_warps=4)`."""
    given = dict(zip(function.arg_names, arguments, strict=False)) | keywords
    constants = {parameter.name for parameter in function.params if parameter.is_constexpr}
    types = [
        str(value.dtype).removeprefix("torch.")
        for value in given.values()
        if hasattr(value, "data_ptr")
    ]
    named = (name for name in given if name in constants or name not in function.arg_names)
    values = (
        f"{name}={getattr(given[name], '__name__', given[name])}"
        for name in named
        if given[name] is not None
    )
    return f"{function.__name__}({', '.join([*dict.fromkeys(types), *values])})"


def _place(function: Any) -> str:
    return ":".join(map(str, errors.definition_of(function)))


def _named_by(function: Any) -> Iterator[object]:
    """Yield the globals that a kernel's source names, and what it may take from those that are modules."""
    names = function.fn.__code__.co_names
    scope = function.fn.__globals__ | inspect.getclosurevars(function.fn).nonlocals
    values = [scope[name] for name in (*names, *function.fn.__code__.co_freevars) if name in scope]
    for value in values:  # grows as modules are found
        inner = (
            [vars(value)[name] for name in names if name in vars(value)]
            if isinstance(value, ModuleType)
            else []
        )
        values += [each for each in inner if not any(each is seen for seen in values)]
        yield value


class Recorder:
    """Takes the place of Triton's driver, launcher and autotuner, from its making until the process ends."""

    def __init__(
        self, request: Request, folder: Path, result: Result, is_projects: Callable[[str], bool]
    ) -> None:
        self._request, self._folder, self._result, self._is_projects = (
            request,
            folder,
            result,
            is_projects,
        )
        self.functions: list[Any] = []
        self._seen: set[int] = set()
        self._create, self._compile = JITFunction.__init__, JITFunction.run
        triton.runtime.driver.set_active(_stand_in_driver(request))
        JITFunction.__init__ = lambda function, *a, **k: self._note(function, a, k)
        JITFunction.run = lambda function, *a, grid, warmup, **k: self._launch(function, a, k, grid)
        Autotuner.run = lambda tuner, *a, **k: self._autotune(tuner, a, k)

    def _note(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self._create(function, *arguments, **keywords)
        self.functions.append(function)
        if self._is_projects(function.fn.__code__.co_filename):
            self._result["imported"][_place(function)] = function.__name__

    def _reach(self, value: Any) -> None:
        value = (
            getattr(value, "value", value)
            if isinstance(value, triton.language.constexpr)
            else value
        )
        if isinstance(value, JITFunction) and _place(value) not in self._result["reached"]:
            self._result["reached"].append(_place(value))
            for other in _named_by(value):
                self._reach(other)

    def _launch(
        self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], grid: Any
    ) -> Any:
        about = _describe(function, arguments, keywords)
        for value in (function, *arguments, *keywords.values()):
            self._reach(value)
        try:
            kernel = self._compile(function, *arguments, grid=grid, warmup=True, **keywords)
            self._check_limits(kernel.metadata)
        except Exception as error:
            error.launch = errors.Launch(function, about)  # type: ignore[attr-defined]
            if type(error).__name__ in _TOLERATED:
                self._result["misfits"][about] = errors.reason(error)
            raise
        if id(kernel) not in self._seen:  # Triton keeps one object for each specialisation
            self._seen.add(id(kernel))
            self._save(kernel, about)
        return kernel

    def _check_limits(self, metadata: Any) -> None:
        facts = self._request["facts"]
        for what, used, limit in (
            ("bytes of shared memory", metadata.shared, facts.get("shared_bytes")),
            ("threads", metadata.num_warps * facts["warp_size"], facts["threads"]),
            (
                "columns of tensor memory",
                getattr(metadata, "tmem_size", None) or 0,
                facts.get("tensor_memory"),
            ),
        ):
            if limit is not None and used > limit:
                raise OutOfResources(used, limit, what)

    def _save(self, kernel: Any, about: str) -> None:
        stem = self._folder / f"{len(self._seen)}-{kernel.name[:100]}"
        kind = "cubin" if "cubin" in kernel.asm else "hsaco"
        Path(f"{stem}.{kind}").write_bytes(kernel.asm[kind])
        if ptx := f"{stem}.ptx" if kind == "cubin" else "":
            Path(ptx).write_text(kernel.asm["ptx"])
        entry = CompiledEntry(
            about=about, binary=f"{stem}.{kind}", ptx=ptx, shared_bytes=kernel.metadata.shared
        )
        self._result["compiled"].append(entry)

    def _autotune(self, tuner: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Compile every config that the tuner would time, and go on with the first that fits."""
        tuner.nargs = dict(zip(tuner.arg_names, arguments, strict=False))
        fitting, refused = [], []
        for config in tuner.prune_configs(keywords) if len(tuner.configs) > 1 else tuner.configs:
            if config.pre_hook:
                config.pre_hook({**tuner.nargs, **keywords, **config.all_kwargs()})
            try:
                fitting.append(
                    (config, tuner.fn.run(*arguments, **keywords, **config.all_kwargs()))
                )
            except Exception as error:
                if type(error).__name__ not in _TOLERATED:
                    raise
                refused.append(error)
        if not fitting:
            refused[0].other_configs = refused[1:]  # type: ignore[attr-defined]
            raise refused[0]
        tuner.best_config, kernel = fitting[0]
        return kernel
