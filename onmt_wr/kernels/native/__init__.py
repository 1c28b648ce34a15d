"""Fused CPU kernels, written in Numba.

`launch.run_kernel` is the entry point. All modules except `launch`, `cache` and `constants` import
Numba, which is slow, so they are imported only to compile a kernel that is not in the cache.
"""
