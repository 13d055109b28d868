"""`archmatrix.jit`. The folder has another name, since a submodule would hide the function."""
