"""Runs Ninja in a configured tree, and works out what its steps read and what changed meanwhile."""

from __future__ import annotations

import marshal
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from archmatrix.drivers.cmake import configuration, graph, stale_steps
from archmatrix.drivers.cmake.launcher.caching import GUARD
from archmatrix.drivers.cmake.tree import LAUNCHER, Tree
from archmatrix.engine.options import Shard
from archmatrix.matrix import project_files
from archmatrix.model.errors import MachineError
from archmatrix.system import console, files, signatures
from archmatrix.system.suffixes import SOURCE_SUFFIXES
from archmatrix.toolchain import build_tools


@dataclass(frozen=True, kw_only=True)
class Run:
    inputs: dict[str, str]
    """The signature of every input outside the tree, those of configuring too."""
    changed: set[str]
    """The inputs that changed while Ninja ran."""
    named_before: dict[str, str]
    """The signatures of what the custom commands name, from before they ran."""


def run(tree: Tree) -> Run:
    state = tree.state
    tree.write_generated()
    recompiles = _forget_stale_steps(tree)
    _set_up_launcher(tree, recompiles)
    named_before = _signatures_of_named(state.named)
    _run_ninja(tree)
    tree.load()  # Ninja may have run CMake again

    state.named = _named_inputs(tree)
    reads = _reads(tree, state.named)
    read = reads.signatures()
    before = tree.configure_inputs | named_before
    differing = {name for name in before if signatures.signature(name) != before[name]}
    # A glob or an absent file has no date. Its older signature stays, so that the next round sees
    # the change.
    state.read = read | {name: before[name] for name in differing & read.keys()}
    tree.save()

    inputs = reads.lookups() | signatures.take(_installed_sources(tree))
    for name, signature in read.items():
        if not files.within(name, tree.path):
            inputs[name] = signature
    inputs |= tree.configure_inputs
    changed = reads.changed_since(state.started) | differing
    return Run(inputs=inputs, changed=changed, named_before=named_before)


def run_share(tree: Tree, shard: Shard) -> None:
    """Compile one share of the sources. The tree is left as by a build that was cut off."""
    job = tree.job
    if not job.compiler_cache:
        raise MachineError(
            "a shard hands on its work through a compiler cache, and this build has none",
            "Install ccache, and leave cmake.compiler_cache and ARCHMATRIX_COMPILER_CACHE unset.",
        )
    tree.write_generated()
    _forget_stale_steps(tree)
    _set_up_launcher(tree, recompiles=None)
    # Files of one kind and with like names tend to take alike, so they are dealt out in turn.
    commands = sorted(tree.commands, key=lambda each: (Path(each.source).suffix, each.output))
    in_all = graph.declared_inputs(tree.path)
    objects = [in_all[str(each.output)] for each in commands if str(each.output) in in_all]
    share = objects[shard.number - 1 :: shard.count]
    console.say(f"{job.build.id}: shard {shard} has {len(share)} of the {len(objects)} compiles")
    if share:
        _run_ninja(tree, share)


def messages(tree: Tree) -> list[str]:
    """Return what each compile and link printed, also those that did not have to run this time."""
    printed = []
    for output in _objects_and_binaries(tree):
        step = stale_steps.record_of(tree.path, output)
        if step and step.printed:
            printed.append(step.printed.decode(errors="replace"))
    return printed


def _objects_and_binaries(tree: Tree) -> list[Path]:
    objects = [command.output for command in tree.commands]
    return objects + [product.path for product in tree.model.products]


def _set_up_launcher(tree: Tree, recompiles: int | None) -> None:
    """Write the launcher's settings, and the script through which ccache calls it."""
    settings = configuration.for_launcher(
        tree.job,
        tree.project,
        tree.config,
        tree.model,
        compilers=tree.compilers_key,
        threads=_threads(tree),
        recompiles=recompiles,
    )
    tree.launcher_settings.write_bytes(marshal.dumps(dict(settings)))
    guard = tree.path / GUARD
    files.write(guard, f'#!/bin/sh\nexec {shlex.join(LAUNCHER)} --guard "$@"\n')
    guard.chmod(0o755)


def _threads(tree: Tree) -> int:
    """Return how many targets of a fat binary one compile may work on at once.

    It is more than one only where cores would stand idle.
    """
    job = tree.job
    compiles = sum(command.source.endswith(job.backend.suffixes) for command in tree.commands)
    if not compiles or job.options.several_builds:
        return 1
    slots_each = job.budget.jobs // job.weight() // compiles
    return min(len(job.build.targets), slots_each)


def _run_ninja(tree: Tree, targets: Sequence[str] = ()) -> None:
    job = tree.job
    command = [build_tools.ninja(), "-j", str(job.budget.jobs)]
    if job.options.verbose:
        command.append("-v")
    job.run(f"compiling{tree.project.label}", [*command, *targets], tree.env, tree.path)


def _forget_stale_steps(tree: Tree) -> int | None:
    """Have Ninja run again each step whose inputs changed.

    Only then does the state move on, in case of a kill. Returns how many of those are compiles, or
    None in a new tree.
    """
    state = tree.state
    started = tree.now()
    stale_steps.remove_damaged(_objects_and_binaries(tree))
    named = _named_inputs(tree)
    recompiles = None
    if state.started:
        # A file that a script named, and that is gone, is no longer found by reading the script.
        ever_named = {output: [*named[output], *state.named.get(output, ())] for output in named}
        reads = _reads(tree, ever_named)
        now = reads.signatures()
        stale = reads.stale_outputs(state, now)
        graph.forget(tree.path, stale)
        recompiles = sum(str(command.output) in stale for command in tree.commands)
    else:
        now = _signatures_of_named(named)
    state.read = now
    state.started = started
    state.named = named
    tree.save()
    return recompiles


def _reads(tree: Tree, named: dict[str, list[str]]) -> stale_steps.Reads:
    return stale_steps.Reads(tree.path, tree.model, tree.commands, tree.job.checkout, named)


def _named_inputs(tree: Tree) -> dict[str, list[str]]:
    """Return, by output, the files named by steps outside the launcher, such as custom commands."""
    follower = tree.follower()
    launched = set()
    for command in tree.commands:
        if command.source.endswith(SOURCE_SUFFIXES):
            launched.add(str(command.output))
    generated = graph.files_generated(tree.path)
    named = {}
    for output, line in graph.command_lines(tree.path).items():
        if output not in launched:
            inputs = follower.of_shell_line(line, str(tree.path), skipping=LAUNCHER[-1])
            named[output] = sorted(inputs - generated)
    return named


def _signatures_of_named(named: dict[str, list[str]]) -> dict[str, str]:
    return signatures.take(set().union(*named.values()))


def _installed_sources(tree: Tree) -> list[str]:
    """Return the inputs for the files and folders that the project installs from its sources."""
    inputs: list[str] = []
    for path in tree.model.installed:
        if not files.within(path, tree.path):
            inputs += project_files.whole(tree.job.matrix, path)
    return inputs
