"""Data sets, losses, the training loops and scores."""
