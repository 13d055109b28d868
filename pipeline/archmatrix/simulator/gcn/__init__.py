"""The front end for HIP. It rewrites a kernel's LLVM IR for AMD's chips as IR for the host.

Arithmetic stays as it is. Accesses to memory and the chip's intrinsics become calls of native/gcn.
"""
