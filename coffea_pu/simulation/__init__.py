"""Pythia collisions, and pileup overlaid on them."""
