"""Deriving jet energy corrections, storing them for correctionlib, and applying them to jets and MET."""
