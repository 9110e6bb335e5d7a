"""Custom CUDA kernels and CUDA graphs for training."""
