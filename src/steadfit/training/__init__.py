"""The one training loop: devices, precision, ranks, checkpoints. Knows the Method contract, and no method by name."""
