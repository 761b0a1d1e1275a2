"""What is particular to each command that reads events."""
