"""What stands in for the things that a stored manifest may not say.

Everything that exists only to open the manifests of earlier releases belongs here.
"""

from collections.abc import Mapping
from typing import Any

EXCLUSIVE_LIBRARIES = ("libamdhip64", "libsycl")
"""The default of `runtime.exclusive`, so that it holds for the first release's manifests too."""


def with_later_fields(manifest: dict[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the manifest with an empty list or map for each of these fields that it lacks.

    `fields` gives the type of each by its name.
    """
    empty = {name: field_type() for name, field_type in fields.items()}
    return empty | manifest


def with_own_loader(loaders: dict[str, dict[str, Any]], backend: str) -> dict[str, dict[str, Any]]:
    """Return a manifest's `loaders`, with the default rules for its own backend if they lack it."""
    return loaders | {backend: loaders.get(backend, {})}
