"""Groups images that are the same or look nearly so, in time that grows with their number, not its square."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MAX_DIFFERING_BITS = 24
_NEIGHBOURS = 16


def look_alike_groups(looks: Sequence[str]) -> NDArray[np.intp]:
    """Give each 256-bit hash a group number, shared by all those linked by near matches.

    Two near hashes almost always agree on one of 32 overlapping 16-bit bands, so only the hashes
    that lie close together when sorted by a band are compared.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    hashes, position = np.unique(np.frombuffer(bytes.fromhex("".join(looks)), "V32"), return_inverse=True)
    octets, words = hashes.view(np.uint8).reshape(-1, 32), hashes.view(np.uint64).reshape(-1, 4)
    links = [np.empty((2, 0), np.intp)]
    for band in range(32):
        keys = octets[:, band].astype(np.uint16) << 8 | octets[:, (band + 1) % 32]
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        for gap in range(1, _NEIGHBOURS + 1):
            same = np.flatnonzero(keys[gap:] == keys[:-gap])
            first, second = order[same], order[same + gap]
            near = np.bitwise_count(words[first] ^ words[second]).sum(1) <= MAX_DIFFERING_BITS
            links.append(np.stack([first[near], second[near]]))
        links = [np.unique(np.hstack(links), axis=1)]
    graph = coo_array((np.ones(links[0].shape[1], bool), tuple(links[0])), shape=(len(hashes),) * 2)
    return connected_components(graph, directed=False)[1][position]
