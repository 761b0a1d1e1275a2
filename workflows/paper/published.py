"""The figures of arXiv:2203.15823 and of its authors' slides at BOOST 2021."""

PILEUPS = (20, 80, 140)

TABLE_1 = {
    20: ("69 ± 34", "407 ± 154", "43 ± 22", "203 ± 80", "7", "35"),
    80: ("67 ± 33", "1630 ± 310", "42 ± 22", "813 ± 160", "7", "126"),
    140: ("68 ± 34", "2846 ± 408", "43 ± 22", "1423 ± 213", "7", "224"),
}
"""Charged LV, charged PU, neutral LV, neutral PU, and the masked charged LV and PU."""

TABLE_2 = {
    "puppi_no_cuts": (63.7, 64.2, 64.1),
    "paper_supervised_20": (76.6, 75.5, 74.3),
    "paper_20": (73.9, 70.7, 67.6),
    "paper_supervised_80": (75.4, 75.7, 74.7),
    "paper_80": (71.7, 73.6, 73.5),
    "paper_supervised_140": (69.5, 75.2, 75.0),
    "paper_140": (53.0, 71.7, 72.9),
}
"""AUC in percent at each of the pileups tested. A model's name ends in the pileup that it was trained at."""

SLIDES = {
    "PUPPI, CMS tune": (0.718, 0.010, 0.069, 0.008, 0.044, -0.002, 0.195),
    "Gated, supervised, hybrid": (0.773, -0.004, 0.057, -0.009, 0.038, 0.058, 0.148),
    "Gated, hybrid": (0.786, -0.029, 0.055, -0.037, 0.045, -0.011, 0.144),
    "Gated": (0.785, -0.025, 0.056, -0.033, 0.046, 0.037, 0.158),
    "GraphSage, supervised": (0.773, -0.010, 0.056, -0.026, 0.042, 0.050, 0.152),
    "GraphSage, hybrid": (0.778, 0.004, 0.060, -0.015, 0.043, 0.063, 0.164),
    "GraphSage": (0.773, -0.159, 0.134, -0.165, 0.121, -0.028, 0.180),
}
"""AUC, then bias and resolution of MET, jet pT and jet mass, at pileup 80. The slides' PUPPI is their own tune."""
