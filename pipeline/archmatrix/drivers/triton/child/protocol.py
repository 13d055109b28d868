"""What the driver and its child tell each other, through request.json and result.json."""

from typing import TypedDict


class Request(TypedDict):
    file: str
    function: str
    triton: str
    """The folder that holds a fetched Triton's package. Empty for the installed one."""
    search: list[str]
    """Folders that the function may import from, beside its own."""
    checkout: str
    backend: str
    """Triton's name for the vendor."""
    chip: str
    facts: dict[str, int]


class CompiledEntry(TypedDict):
    about: str
    binary: str
    ptx: str
    shared_bytes: int


class FailureEntry(TypedDict):
    about: str
    place: str
    reason: str


class Result(TypedDict):
    error: str
    compiled: list[CompiledEntry]
    misfits: dict[str, str]
    """Why the chip would refuse each specialisation that the function then did without."""
    caught: list[FailureEntry]
    """The other launches that failed. If there is no `error`, the project caught them all."""
    imported: dict[str, str]
    """The name of each of the project's `@triton.jit` functions, by its `FILE:LINE`."""
    reached: list[str]
    read: dict[str, str]
    """Each file, with its signature from before it was read."""
    variables: list[str]
