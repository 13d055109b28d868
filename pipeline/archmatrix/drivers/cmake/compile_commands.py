"""Makes a tree's compile_commands.json say what the launcher really runs."""

from __future__ import annotations

import json
import os
import shlex
from pathlib import Path

from archmatrix.drivers.cmake import configuration
from archmatrix.drivers.cmake.configuration import Configuration
from archmatrix.drivers.cmake.launcher import flags
from archmatrix.engine.compiled import Command
from archmatrix.engine.job import Job
from archmatrix.system import files


def finalise(job: Job, tree: Path, config: Configuration) -> list[Command]:
    """Give each line the edits that the launcher makes, and return the commands."""
    hip = configuration.hip_compiler(job)
    path = tree / "compile_commands.json"
    entries = json.loads(path.read_bytes()) if path.exists() else []
    commands = []
    for entry in entries:
        line = entry["command"].replace("\\$$", "$")  # CMake leaves its escape for Ninja in
        words = shlex.split(line)
        language, edited = flags.for_hip(_language(job, entry["file"], words), words, hip)
        final = flags.final(edited, config.flags.get(language, []), config.remove_flags)
        if final != words:
            entry["command"] = shlex.join(final)
        output_name = final[final.index("-o") + 1] if "-o" in final else entry.get("output", "")
        output = Path(entry["directory"], output_name)
        source = os.path.normpath(entry["file"])
        commands.append(Command(source=source, output=output, arguments=final))
    files.write(path, json.dumps(entries, indent=2, ensure_ascii=False))
    return commands


def _language(job: Job, source: str, words: list[str]) -> str:
    if flags.sets_language(words, "cu") or flags.sets_language(words, "hip"):
        return job.backend.language
    return "C" if source.endswith(".c") else "CXX"
