"""The Lightning module, the step and checkpoints."""
