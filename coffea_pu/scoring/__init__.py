"""Histograms, scores, paired errors and tables: for `run`, `validate`, `train` and the workflows."""
