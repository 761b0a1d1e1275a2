import gc
import weakref

import numpy as np

from coffea_pu.io.garbage import collected


class Cycle:
    def __init__(self, size=0):
        self.itself, self.data = self, np.ones(size)


def test_a_cycle_that_a_block_drops_is_freed():
    with collected():
        dropped = weakref.ref(Cycle())
    assert dropped() is None


def test_a_large_cycle_is_freed_however_old_it_is():
    with collected():
        pass
    tree = Cycle(20_000_000)
    gc.collect()
    dropped = weakref.ref(tree)
    with collected():
        del tree
    assert dropped() is None
