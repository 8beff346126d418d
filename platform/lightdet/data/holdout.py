"""Makes a val split that keeps look-alikes together and never moves an image once it is placed."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

from lightdet.spec.settings import home

FORMAT_VERSION = 1


def hold_out(digests: Sequence[str], groups: Sequence[int], fraction: float) -> list[bool]:
    """Say for each image whether it is for validation.

    A new group goes where its lowest content hash sends it, so any machine makes the same choice. Choices are
    then remembered, since a look-alike that arrives later may have a lower hash. It joins the older images.
    """
    members = defaultdict(set)
    one_group = len(set(groups)) == 1  # A fixed camera: only copies can be kept together.
    for digest, number in zip(digests, groups, strict=True):
        members[digest if one_group else number].add(digest)
    ordered = sorted(members.values(), key=min)

    home().mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(home() / f"holdout-{FORMAT_VERSION}.sqlite", timeout=600)) as memory, memory:
        memory.execute("CREATE TABLE IF NOT EXISTS placed (digest, fraction, val, PRIMARY KEY (digest, fraction))")
        known = dict(memory.execute("SELECT digest, val FROM placed WHERE fraction = ?", (fraction,)))
        placed: dict[str, bool] = {}
        for group in ordered:
            if earlier := [known[digest] for digest in group if digest in known]:
                val = all(earlier)
            else:
                too_large = len(group) > max(1, 1.5 * fraction * len(digests))
                val = int(min(group)[-8:], 16) < fraction * 2**32 and not too_large
            placed |= {digest: bool(known.get(digest, val)) for digest in group}
        # Chance can leave a side of a tiny dataset empty.
        if len(ordered) > 1 and len(sides := set(placed.values())) == 1:
            fresh = [group for group in ordered if group.isdisjoint(known)] or ordered
            moved = max(fresh, key=len) if True in sides else min(fresh, key=len)
            placed |= dict.fromkeys(moved, False in sides)
        rows = [(digest, fraction, val) for digest, val in placed.items() if digest not in known]
        memory.executemany("INSERT OR IGNORE INTO placed VALUES (?, ?, ?)", rows)
    return [placed[digest] for digest in digests]
