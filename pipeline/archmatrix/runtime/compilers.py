"""Compares installed compilers and packages with the versions that artifacts or features need."""

import functools
import os
import sys
from collections.abc import Sequence

from ..model import versions
from ..model.errors import UnavailableError, UsageError
from ..model.load_rules import Query
from . import advice
from .probe import queries
from .probe.findings import Machine

_SLOW_START = 60.0  # a compiler written in Python takes seconds to say its version


@functools.cache
def _version(name: str, how: tuple[Query, ...], search_path: str | None) -> str:
    """Return a program's version, or else a package's. `search_path` only keys the cache."""
    machine = Machine(env=os.environ, seconds=_SLOW_START)
    program = machine.find(name, [os.path.dirname(sys.executable)])
    if not program:
        return _package_version(name)
    root = os.path.dirname(os.path.dirname(program))
    values = {"compiler": program, "toolchain_root": root}
    answers, fault = queries.ask(how or [queries.ANY_VERSION], values, machine)
    if not answers:
        message = f"{program} does not give its version: it {fault}"
        raise UnavailableError(message, f"Reinstall {name}.")
    return answers[0]


def _package_version(name: str) -> str:
    # It takes longer to import than all of `load`, which rarely comes here.
    from importlib import metadata

    try:
        return metadata.version(name)
    except (metadata.PackageNotFoundError, ValueError):
        message = f"{name} is not installed: it is neither a program on PATH nor a Python package"
        raise UnavailableError(message, f"Install {name}.") from None


def installed_version(name: str) -> str:
    """Return the version of a program on PATH, or else of a Python package.

    The package is not imported, and the answer is cached.
    """
    return _version(name, (), os.environ.get("PATH"))


def check_compiler(
    name: str, version: str, known: Sequence[str] = ("neuron-cc", "neuronx-cc")
) -> None:
    """Raise unless what this version of this compiler made can be used with the one installed."""
    check(name, version, known, how=())


def check(name: str, version: str | None, known: Sequence[str], how: tuple[Query, ...]) -> None:
    """Do as `check_compiler`, with queries that say how to read the installed version."""
    if name not in known:
        build_it = f"Build it with {' or '.join(known)}."
        remedy = advice.either(builder=build_it, wheel_user=advice.ASK_FOR_A_BUILD)
        raise UnavailableError(f"it was made by an unknown compiler, '{name}'", remedy)
    if not version or not versions.is_version(version):
        message = f"it does not say which version of {name} made it"
        remedy = advice.either(builder="Build it again.", wheel_user=advice.ASK_FOR_A_BUILD)
        raise UnavailableError(message, remedy)
    found = _version(name, how, os.environ.get("PATH"))
    if not versions.is_version(found) or versions.key(found) < versions.key(version):
        message = f"it was made by {name} {version}, which is newer than the installed {found}"
        remedy = advice.either(
            builder=f"Upgrade {name}, or build with {found}.", wheel_user=f"Upgrade {name}."
        )
        raise UnavailableError(message, remedy)


def require_feature(feature: str, name: str, floor: str) -> None:
    """Raise unless the program or package `name` is recent enough for `feature`."""
    try:
        needs = f"{feature} needs {name} {versions.spell(floor)}"
        found = installed_version(name)
    except ValueError as error:
        raise UsageError(str(error), "Give a floor such as '2.6' or '>=2.6,<3'.") from None
    except UnavailableError as error:
        raise UnavailableError(f"{needs}, and {error}") from None
    if not versions.meets(found, floor):
        remedy = f"Install a {name} in that range."
        raise UnavailableError(f"{needs}, and {found} is installed", remedy)
