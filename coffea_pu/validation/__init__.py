"""Methods compared without truth: momentum balance and embedding."""
