"""The CUDA driver, and what launches need of it: streams, copies, tensor maps and its JIT."""
