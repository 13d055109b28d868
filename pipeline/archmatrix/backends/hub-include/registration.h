// What the sources of a kernel for Hugging Face's hub expect their builder to supply.
#pragma once

// torch pastes a namespace's name into identifiers, so a macro must be expanded before that.
#define TORCH_LIBRARY_EXPAND(...) TORCH_LIBRARY(__VA_ARGS__)
#define TORCH_LIBRARY_IMPL_EXPAND(...) TORCH_LIBRARY_IMPL(__VA_ARGS__)
#define STABLE_TORCH_LIBRARY_EXPAND(...) STABLE_TORCH_LIBRARY(__VA_ARGS__)
#define STABLE_TORCH_LIBRARY_IMPL_EXPAND(...) STABLE_TORCH_LIBRARY_IMPL(__VA_ARGS__)

// _ops.py opens the library by its path, so it needs no entry point for Python.
#define REGISTER_EXTENSION(name)
