"""The one training loop, with its state, devices, checkpoints and sweeps."""
