"""Carrying out runs: here, in worker processes, under torchrun, or on Slurm."""
