"""What the numba kernels share: compilation, SIMD, tiles and the neighbour search."""
