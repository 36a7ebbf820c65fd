"""The only back end is CUDA's."""
