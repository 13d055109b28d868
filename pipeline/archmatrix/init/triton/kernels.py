"""Reads Triton kernels from Python files, and guesses arguments that each may be launched with."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeGuard

_TAKES_A_POINTER = re.compile(r"load|store|atomic_\w+|make_block_ptr|make_tensor_descriptor")
_NAMED_POINTER = re.compile(r"_(ptr|pointer)s?$", re.I)
_INDICES = re.compile(r"(^|_)(idx|index|indices|ids|offsets|seqlens|lens|labels?)(_|$)", re.I)
_FRACTION = re.compile(r"(^|_)(eps|epsilon|scale|alpha|beta|factor|p|lr)$", re.I)


@dataclass(frozen=True, kw_only=True)
class Kernel:
    name: str
    path: str
    arguments: dict[str, str]
    """A Python expression for each parameter that needs one."""


def find(texts: Mapping[str, str]) -> list[Kernel]:
    """Return the files' `@triton.jit` functions, less those that only other ones call."""
    found = []
    called: set[str] = set()
    for path, text in texts.items():
        try:
            module = ast.parse(text)
        except (SyntaxError, ValueError):  # it is for another Python, which could not compile it
            continue
        for node in module.body:
            if isinstance(node, ast.FunctionDef) and _has_decorator(node, "jit"):
                found.append(Kernel(name=node.name, path=path, arguments=_arguments(node, module)))
                called.update(_names_used(node))
    return [kernel for kernel in found if kernel.name not in called]


def _names_used(function: ast.FunctionDef) -> Iterator[str]:
    for statement in function.body:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                yield node.id


def _last_name(node: ast.expr) -> str:
    """Return the last word of an expression such as `triton.jit` or `triton.jit(...)`."""
    if isinstance(node, ast.Call):
        node = node.func
    return ast.unparse(node).rpartition(".")[2]


def _has_decorator(function: ast.FunctionDef, name: str) -> bool:
    for decorator in function.decorator_list:
        if _last_name(decorator) == name and not ast.unparse(decorator).startswith("numba"):
            return True
    return False


def _arguments(function: ast.FunctionDef, module: ast.Module) -> dict[str, str]:
    parameters = function.args.args
    required = parameters[: len(parameters) - len(function.args.defaults)]
    supplied = _supplied_by_decorators(function, module)
    pointers = _pointers(function)
    conditions = _conditions(function)
    arguments = {}
    for parameter in required:
        name = parameter.arg
        if name in supplied:
            continue
        if name in pointers or _NAMED_POINTER.search(name):
            dtype = "int32" if _INDICES.search(name) else "float32"
            arguments[name] = f"tensor(torch.{dtype})"
        elif name in conditions:
            arguments[name] = "True"
        elif _FRACTION.search(name):
            arguments[name] = "0.5"
        else:
            arguments[name] = "64"
    return arguments


def _supplied_by_decorators(function: ast.FunctionDef, module: ast.Module) -> set[str]:
    """Return the parameters that `heuristics` or the autotuner's configs give."""
    calls = [node for node in function.decorator_list if _last_name(node) == "heuristics"]
    if _has_decorator(function, "autotune"):
        # The configs are often made elsewhere in the file.
        for scope in (*function.decorator_list, module):
            configs = [node for node in ast.walk(scope) if _is_config(node)]
            if configs:
                calls += configs
                break
    keys: set[str] = set()
    for call in calls:
        for node in ast.walk(call):
            if isinstance(node, ast.Dict):
                keys.update(str(key.value) for key in node.keys if isinstance(key, ast.Constant))
    return keys


def _is_config(node: ast.AST) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and _last_name(node) == "Config"


def _pointers(function: ast.FunctionDef) -> set[str]:
    """Return the names from which the addresses of loads and stores start."""
    starts: dict[str, set[str]] = {}
    found = []
    for node in ast.walk(function):
        if isinstance(node, ast.Assign):
            starts.setdefault(ast.unparse(node.targets[0]), set()).add(_start(node.value))
        elif isinstance(node, ast.Call) and _TAKES_A_POINTER.fullmatch(_last_name(node)):
            addresses = [*node.args, *(keyword.value for keyword in node.keywords)]
            found += [_start(address) for address in addresses[:1]]
    found += [name for name in starts if _NAMED_POINTER.search(name)]
    for name in found:  # grows as it goes
        found += starts.pop(name, ())
    return set(found)


def _start(address: ast.expr) -> str:
    """Return the first term of a sum."""
    while isinstance(address, ast.BinOp):
        address = address.left
    return ast.unparse(address)


def _conditions(function: ast.FunctionDef) -> set[str]:
    """Return the expressions that the function branches on."""
    tests = [node.test for node in ast.walk(function) if isinstance(node, ast.If | ast.IfExp)]
    return {ast.unparse(test).removeprefix("not ") for test in tests}
