"""Tells clangd how to read the project's files, in build/compile_commands.json."""
