"""The soft-drop mass (arXiv:1402.2657) and N-subjettiness (arXiv:1108.2701), with CMS's settings.

They equal FastJet contrib's, whose Python binding spends far more on each small jet than these sums take.
"""

import math

import awkward as ak
import numpy as np

from coffea_pu.kernels.jit import inlined, inner, kernel
from coffea_pu.physics.antikt import rapidity_of, squared_distance
from coffea_pu.physics.jets import COMPONENTS, Constituents
from coffea_pu.record.particles import Array

Z_CUT = 0.1
"""With β = 0."""
FIELDS = ("msoftdrop", "tau1", "tau2", "tau3")
_AXES = 3
_ACCURACY, _ATTEMPTS = 1e-4, 1000  # contrib's, in the search for the axes
_PX, _PY, _PZ, _ENERGY, _RAPIDITY, _PHI, _PT = range(7)


def substructure(constituents: Constituents, radius: float) -> dict[str, Array]:
    """`FIELDS` for each jet. τN is the normalised measure with β = 1 about one-pass kt axes, and R₀ is the radius."""
    px, py, pz, energy = (ak.flatten(constituents.vectors[name]).to_numpy() for name in COMPONENTS)
    rows = np.stack([px, py, pz, energy, rapidity_of(px, py, pz, energy), np.arctan2(py, px), np.hypot(px, py)], axis=1)
    offsets = np.concatenate([[0], np.cumsum(ak.num(constituents.vectors).to_numpy())])
    found = np.zeros((len(FIELDS), len(offsets) - 1))
    _of_each_jet(offsets, rows, float(radius), found)
    return dict(zip(FIELDS, found, strict=True))


@kernel
def _of_each_jet(offsets: Array, rows: Array, radius: float, found: Array) -> None:
    largest = 1
    for jet in range(len(offsets) - 1):
        largest = max(largest, offsets[jet + 1] - offsets[jet])
    tree, parents = np.empty((2 * largest, rows.shape[1])), np.empty((2 * largest, 2), np.int64)
    nodes, nearest, distances, axes = (
        np.empty(largest, np.int64),
        np.empty(largest, np.int64),
        np.empty((4, largest)),
        np.empty((_AXES, 5)),
    )
    for jet in range(len(offsets) - 1):
        particles = rows[offsets[jet] : offsets[jet + 1]]
        count = len(particles)
        for by_kt in (False, True):
            _recluster(particles, by_kt, tree, parents, nodes, nearest, distances)
            if not by_kt:
                found[0, jet] = _soft_drop_mass(tree, parents, count)
        nodes[0] = 2 * count - 2
        for number in range(1, min(_AXES + 1, count)):
            if number > 1:  # undo the latest merging that is left
                for k in range(number - 1):
                    if nodes[k] == 2 * count - number:
                        nodes[number - 1], nodes[k] = parents[nodes[k], 0], parents[nodes[k], 1]
            for k in range(number):
                axes[k, 0], axes[k, 1] = tree[nodes[k], _RAPIDITY], tree[nodes[k], _PHI]
            found[number, jet] = _subjettiness(particles, axes[:number]) / radius


@inner
def _recluster(
    particles: Array, by_kt: bool, tree: Array, parents: Array, nodes: Array, nearest: Array, work: Array
) -> None:
    """Join all particles, by Cambridge/Aachen or by kt. `tree` gets them, and then each merged pseudojet.

    The next pair is one whose members are nearest neighbours in angle, so only those are kept track of.
    """
    left = made = len(particles)
    rapidity, phi, scale, squared = work[0], work[1], work[2], work[3]
    for i in range(left):
        for column in range(particles.shape[1]):
            tree[i, column] = particles[i, column]
        nodes[i], nearest[i], rapidity[i], phi[i] = i, -1, particles[i, _RAPIDITY], particles[i, _PHI]
        scale[i] = particles[i, _PT] ** 2 if by_kt else 1.0
    while left > 1:
        a, least = 0, math.inf
        for i in range(left):
            if nearest[i] < 0:
                squared[i] = math.inf
                for j in range(left):
                    apart = squared_distance(rapidity[i] - rapidity[j], phi[i] - phi[j])
                    if apart < squared[i] and j != i:
                        squared[i], nearest[i] = apart, j
            if squared[i] * scale[i] < least:
                a, least = i, squared[i] * scale[i]
        a, b = min(a, nearest[a]), max(a, nearest[a])
        for column in range(4):
            tree[made, column] = tree[nodes[a], column] + tree[nodes[b], column]
        px, py, pz, energy = tree[made, _PX], tree[made, _PY], tree[made, _PZ], tree[made, _ENERGY]
        tree[made, _RAPIDITY], tree[made, _PHI] = rapidity_of(px, py, pz, energy), math.atan2(py, px)
        tree[made, _PT], parents[made, 0], parents[made, 1] = math.sqrt(px * px + py * py), nodes[a], nodes[b]

        # The merged one takes the place of a, and the last one that of b.
        nodes[a], nearest[a], rapidity[a], phi[a] = made, -1, tree[made, _RAPIDITY], tree[made, _PHI]
        scale[a] = tree[made, _PT] ** 2 if by_kt else 1.0
        left, made = left - 1, made + 1
        nodes[b], nearest[b] = nodes[left], nearest[left]
        for row in range(4):
            work[row, b] = work[row, left]
        for i in range(left):
            apart = squared_distance(rapidity[i] - rapidity[a], phi[i] - phi[a])
            if nearest[i] == a or nearest[i] == b:
                nearest[i] = -1
            elif nearest[i] >= 0 and apart < squared[i]:
                squared[i], nearest[i] = apart, a
            elif nearest[i] == left:
                nearest[i] = b


@inlined
def _soft_drop_mass(tree: Array, parents: Array, count: int) -> float:
    node = 2 * count - 2
    while node >= count:
        first, second = tree[parents[node, 0], _PT], tree[parents[node, 1], _PT]
        if min(first, second) > Z_CUT * (first + second):
            break
        node = parents[node, 0 if first > second else 1]
    return math.sqrt(max(tree[node, _ENERGY] ** 2 - tree[node, _PZ] ** 2 - tree[node, _PT] ** 2, 0.0))


@inner
def _subjettiness(particles: Array, axes: Array) -> float:
    """The pT-weighted mean distance to the nearest axis, once each has moved to the median of its particles.

    A row of `axes` holds the rapidity and φ, and three sums.
    """
    moved = math.inf
    for attempt in range(_ATTEMPTS + 1):
        total = weighted = 0.0
        for k in range(len(axes)):
            axes[k, 2] = axes[k, 3] = axes[k, 4] = 0.0
        for i in range(len(particles)):
            nearest, least = 0, math.inf
            for k in range(len(axes)):
                apart = squared_distance(particles[i, _RAPIDITY] - axes[k, 0], particles[i, _PHI] - axes[k, 1])
                if apart < least:
                    nearest, least = k, apart
            if moved <= _ACCURACY or attempt == _ATTEMPTS:
                total, weighted = total + particles[i, _PT], weighted + particles[i, _PT] * math.sqrt(least)
                continue
            weight = particles[i, _PT] / math.sqrt(least + _ACCURACY**2)
            axes[nearest, 2] += weight * (particles[i, _RAPIDITY] - axes[nearest, 0])
            axes[nearest, 3] += weight * _wrapped(particles[i, _PHI] - axes[nearest, 1])
            axes[nearest, 4] += weight
        if total:
            return weighted / total
        moved = 0.0
        for k in range(len(axes)):
            if axes[k, 4] > 0:
                d_rapidity, d_phi = axes[k, 2] / axes[k, 4], axes[k, 3] / axes[k, 4]
                axes[k, 0], axes[k, 1] = axes[k, 0] + d_rapidity, _wrapped(axes[k, 1] + d_phi)
                moved += math.sqrt(d_rapidity**2 + d_phi**2) / len(axes)
    return 0.0


@inlined
def _wrapped(phi: float) -> float:
    return phi - 2 * math.pi * ((phi > math.pi) - (phi < -math.pi))
