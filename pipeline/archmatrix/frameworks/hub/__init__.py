"""Kernels for Hugging Face's hub, which the `kernels` package loads."""
