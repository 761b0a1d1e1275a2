"""The figures and the page of `validate`."""
