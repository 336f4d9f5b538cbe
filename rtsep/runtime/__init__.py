"""What compiled code stands on: Numba's options, SIMD, native calls, rings and the FFT."""
