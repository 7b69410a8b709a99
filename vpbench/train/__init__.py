"""The training loop, and what it needs: the rollout, precision, checkpoints."""
