"""Runs Ninja in a configured tree, and works out what its steps read and what changed under them."""

from __future__ import annotations

from dataclasses import dataclass

from archmatrix.drivers.cmake import graph, stale_steps
from archmatrix.drivers.cmake.tree import LAUNCHER, Tree
from archmatrix.engine.inputs import project_files
from archmatrix.system import files, signatures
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
    job, state = tree.job, tree.state
    tree.prepare_to_compile()
    _forget_stale_steps(tree)
    named_before = signatures.take(set().union(*state.named.values()))
    command = [
        build_tools.ninja(),
        "-j",
        str(job.budget.jobs),
        *(["-v"] if job.options.verbose else []),
    ]
    job.run(f"compiling{tree.project.label}", command, tree.env, tree.path)
    tree.load()  # Ninja may have run CMake again

    state.named = _named_inputs(tree)
    reads = _reads(tree, state.named)
    read = reads.signatures()
    before = tree.configure_inputs | named_before
    differing = {
        name for name, signature in before.items() if signatures.signature(name) != signature
    }
    # A glob or an absent file has no date. Its older signature stays, so that the next round sees the change.
    state.read = read | {name: before[name] for name in differing & read.keys()}
    tree.save()

    inputs = reads.lookups() | signatures.take(_installed_sources(tree))
    inputs |= {
        name: signature for name, signature in read.items() if not files.within(name, tree.path)
    }
    inputs |= tree.configure_inputs
    return Run(
        inputs=inputs,
        changed=reads.changed_since(state.started) | differing,
        named_before=named_before,
    )


def messages(tree: Tree) -> list[str]:
    """Return what each compile and link printed, also those that did not have to run this time."""
    outputs = [
        *(command.output for command in tree.commands),
        *(product.path for product in tree.model.products),
    ]
    steps = (stale_steps.record_of(tree.path, output) for output in outputs)
    return [step.printed.decode(errors="replace") for step in steps if step and step.printed]


def _forget_stale_steps(tree: Tree) -> None:
    """Have Ninja run again each step whose inputs changed. Only then does the state move on, in case of a kill."""
    state, started = tree.state, tree.now()
    stale_steps.remove_damaged(command.output for command in tree.commands)
    stale_steps.remove_damaged(product.path for product in tree.model.products)
    named = _named_inputs(tree)
    if state.started:
        # A file that a script named, and that is gone, is no longer found by reading the script.
        reads = _reads(
            tree, {output: [*named[output], *state.named.get(output, ())] for output in named}
        )
        now = reads.signatures()
        graph.forget(tree.path, reads.stale_outputs(state, now))
    else:
        now = signatures.take(set().union(*named.values()))
    state.read, state.started, state.named = now, started, named
    tree.save()


def _reads(tree: Tree, named: dict[str, list[str]]) -> stale_steps.Reads:
    return stale_steps.Reads(tree.path, tree.model, tree.commands, tree.job.checkout, named)


def _named_inputs(tree: Tree) -> dict[str, list[str]]:
    """Return what each command names that does not go through the launcher, such as a custom command."""
    follower = tree.follower()
    launched = {
        str(command.output) for command in tree.commands if command.source.endswith(SOURCE_SUFFIXES)
    }
    generated = graph.files_generated(tree.path)
    named = {}
    for output, line in graph.command_lines(tree.path).items():
        if output not in launched:
            inputs = follower.of_shell_line(line, str(tree.path), skipping=LAUNCHER[-1])
            named[output] = sorted(inputs - generated)
    return named


def _installed_sources(tree: Tree) -> list[str]:
    """Return the inputs for the files and folders that the project installs from among its sources."""
    paths = [path for path in tree.model.installed if not files.within(path, tree.path)]
    return [name for path in paths for name in project_files.whole(tree.job.matrix, path)]
