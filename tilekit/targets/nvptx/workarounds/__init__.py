"""Rewrites of PTX that avoid faults in the assembler of CUDA 13, which its drivers contain."""
