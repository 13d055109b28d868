"""The keys that may stand at the top of a matrix, on a backend, on a target and on a profile."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from archmatrix.model.data import EMPTY, Data, merge, pick
from archmatrix.model.load_rules import Words

SETTINGS = (
    "cmake",
    "env",
    "test",
    "audit",
    "dispatch",
    "allow_undefined",
    "launcher",
    "emulated",
    "runner",
    "precision",
)


@dataclass(frozen=True, kw_only=True)
class SuiteSettings:
    """The `test` key: what a test session runs."""

    pytest: Words = ()
    run: tuple[Words, ...] = ()
    ctest: bool = True
    coverage: bool = False
    simulate: bool = True
    simulate_seconds: int = 1800
    simulate_work: float = 50


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Those keys, merged for one build. Placeholders are not yet filled in."""

    # From under `cmake`:
    build_type: str = ""
    preset: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    flags: Words = ()
    host_flags: Words = ()
    link_flags: Words = ()
    remove_flags: Words = ()
    compiler_cache: str = "auto"
    shards: int = 1

    env: Mapping[str, str] = field(default_factory=dict)
    test: SuiteSettings = field(default_factory=SuiteSettings)
    audit: Literal["exact", "native", "compatible", "none", ""] = ""
    dispatch: Words = ()
    allow_undefined: Words = ()
    launcher: Words = ()
    emulated: bool | None = None
    runner: Words = ()
    precision: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, *layers: Data) -> Settings:
        """Merge layers of settings, from the weakest to the strongest."""
        own_keys = [pick(layer, SETTINGS) for layer in layers]
        merged = dict(merge(*own_keys))
        cmake = merged.pop("cmake", EMPTY)
        test = SuiteSettings(**merged.pop("test", EMPTY))
        return cls(test=test, **cmake, **merged)
