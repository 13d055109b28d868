"""Compiles sources on first use. A repeated call imports no build code and starts no process."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from archmatrix.just_in_time import results
from archmatrix.just_in_time.results import Words
from archmatrix.model.errors import UnavailableError, UsageError, explaining_os_errors
from archmatrix.runtime.artifact import Artifact

Source = str | os.PathLike[str]

_NAME = re.compile(r"\w[\w.-]{0,79}", re.A)


@explaining_os_errors()
def jit(
    name: str,
    sources: Source | Iterable[Source] | Mapping[str, str],
    target: str | None = None,
    flags: Iterable[str] = (),
    *,
    host_flags: Iterable[str] = (),
    remove_flags: Iterable[str] = (),
    include_dirs: Iterable[Source] = (),
    macros: Iterable[str] | Mapping[str, object] = (),
    link: Iterable[Source] = (),
    torch: bool = False,
    download: bool = False,
) -> Artifact:
    """Compile `sources` into one shared library, for `target` or else for this machine, kept in the user cache.

    Each source is a file or source text; a mapping gives texts their file names. `torch` builds against the installed
    PyTorch and loads the result at once. `download` allows fetching a toolchain.
    """
    _check_name(name)
    paths, texts = _split(sources)
    if isinstance(macros, Mapping):
        macros = [macro if value is None else f"{macro}={value}" for macro, value in macros.items()]
    request = results.Request(
        name=name,
        paths=paths,
        texts=texts,
        target=target,
        flags=_words(flags),
        host_flags=_words(host_flags),
        remove_flags=_words(remove_flags),
        include_dirs=tuple(os.path.abspath(folder) for folder in _words(include_dirs)),
        macros=_words(macros),
        link=tuple(
            os.path.abspath(word) if "/" in word and word[0] != "-" else word
            for word in _words(link)
        ),
        torch=_torch() if torch else (),
    )
    if not (artifact := results.find(request.folder)):
        from archmatrix.just_in_time.compile import (
            build,
        )  # with the whole engine, which a hit does without

        artifact = build(request, download=download)
    artifact._register_operators()
    return artifact


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot name a library or a source", "Use up to 80 letters, digits and . _ -"
        )


def _words(given: Source | Iterable[Source]) -> Words:
    return tuple(
        os.fspath(word) for word in ([given] if isinstance(given, str | os.PathLike) else given)
    )


def _split(
    sources: Source | Iterable[Source] | Mapping[str, str],
) -> tuple[Words, tuple[tuple[str, str], ...]]:
    paths, texts = [], []
    if isinstance(sources, Mapping):
        for name, text in sources.items():
            _check_name(name)
            texts.append((name, text))
    else:
        for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
            if os.path.isfile(source):
                paths.append(os.path.abspath(source))
            elif isinstance(source, str) and re.search(r"[\n{;#]", source):
                texts.append(("", source))
            else:
                raise UsageError(
                    f"there is no source file {os.path.abspath(source)}",
                    "Give files or source text.",
                )
    if not paths and not texts:
        raise UsageError("jit was given no sources", "Give files or source text.")
    return tuple(paths), tuple(texts)


def _torch() -> Words:
    try:
        import torch
    except ImportError as error:
        raise UnavailableError(f"torch=True needs PyTorch: {error}", "Install torch.") from error
    return str(torch.__version__), os.path.dirname(torch.__file__)
