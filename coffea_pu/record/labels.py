"""What tracking says of a particle's vertex."""

PU = 0
"""A track from a pileup vertex."""

LV = 1
"""A track from the leading vertex."""

UNLABELLED = 2
"""A neutral particle, or a track whose vertex is unknown."""

BY_DZ, B_TRACK, USED_IN_FIT, TIGHT = 1, 4, 6, 7
"""Values of CMS's `pvAssocQuality`. From `USED_IN_FIT` on, a track is in a vertex's fit."""
