"""Training: the examples, the loop and the validation."""
