"""Compiles sources on first use. A repeated call imports no build code and starts no process."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from archmatrix.just_in_time import results
from archmatrix.just_in_time.results import SourceText, Words
from archmatrix.model.errors import UnavailableError, UsageError, explaining_os_errors
from archmatrix.runtime.artifact import Artifact
from archmatrix.system import usage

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
    """Compile `sources` into one shared library, for `target` or else for this machine.

    The result is kept in the user cache. Each source is a file or source text; a mapping gives
    texts their file names. `torch` builds against the installed PyTorch and loads the result at
    once. `download` allows fetching a toolchain.
    """
    _check_name(name)
    paths, texts = _split(sources)
    request = results.Request(
        name=name,
        paths=paths,
        texts=texts,
        target=target,
        flags=_words(flags),
        host_flags=_words(host_flags),
        remove_flags=_words(remove_flags),
        include_dirs=tuple(os.path.abspath(folder) for folder in _words(include_dirs)),
        macros=_macros(macros),
        link=tuple(_absolute_if_path(word) for word in _words(link)),
        torch=_torch() if torch else (),
    )
    usage.hold(request.folder)
    artifact = results.find(request.folder)
    if not artifact:
        # It comes with the whole engine, which a hit does without.
        from archmatrix.just_in_time.compile import build

        artifact = build(request, download=download)
    artifact._register_operators()
    return artifact


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot name a library or a source", "Use up to 80 letters, digits and . _ -"
        )


def _words(given: Source | Iterable[Source]) -> Words:
    if isinstance(given, str | os.PathLike):
        return (os.fspath(given),)
    return tuple(os.fspath(word) for word in given)


def _macros(given: Iterable[str] | Mapping[str, object]) -> Words:
    if not isinstance(given, Mapping):
        return _words(given)
    macros = []
    for name, value in given.items():
        macros.append(name if value is None else f"{name}={value}")
    return _words(macros)


def _absolute_if_path(word: str) -> str:
    """Return an entry of `link`, which may also be a library's name or a flag."""
    if "/" in word and not word.startswith("-"):
        return os.path.abspath(word)
    return word


def _split(
    sources: Source | Iterable[Source] | Mapping[str, str],
) -> tuple[Words, tuple[SourceText, ...]]:
    """Return the sources that are files, as absolute paths, and those that are text."""
    if isinstance(sources, str | os.PathLike):
        sources = [sources]
    paths = []
    texts = []
    if isinstance(sources, Mapping):
        for name, text in sources.items():
            _check_name(name)
            texts.append(SourceText(file_name=name, text=text))
    else:
        for source in sources:
            if os.path.isfile(source):
                paths.append(os.path.abspath(source))
            elif isinstance(source, str) and re.search(r"[\n{;#]", source):
                texts.append(SourceText(file_name="", text=source))
            else:
                message = f"there is no source file {os.path.abspath(source)}"
                raise UsageError(message, "Give files or source text.")
    if not paths and not texts:
        raise UsageError("jit was given no sources", "Give files or source text.")
    return tuple(paths), tuple(texts)


def _torch() -> Words:
    try:
        import torch
    except ImportError as error:
        raise UnavailableError(f"torch=True needs PyTorch: {error}", "Install torch.") from error
    return str(torch.__version__), os.path.dirname(torch.__file__)
