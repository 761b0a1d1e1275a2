"""All that serves only the models of format 1. None of its arithmetic may change."""
