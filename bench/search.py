"""What a search is worth: its winner against the default recipe, and how it recovers from a bad start.

python bench/search.py DATA search
python bench/search.py DATA defaults EPOCHS SEED...
python bench/search.py DATA bad-start
"""

import json
import sys
from collections.abc import Iterator

from common import submit, table, timed

BAD_START = ["model.anchors.scale=0.1", "model.anchors.aspect=8", "model.ohem.ratio=0.1", "model.ohem.minimum=1"]
# By epochs and on one thread, a result does not depend on what else the machine is doing.
STEADY = ["train.threads=1", "train.validate_every=5"]
RECOVERY_EPOCHS = 30
Row = tuple[str, int, str, str, str]


def tuned(label: str, data: str, *flags: object) -> Row:
    result, took = timed("tune", "--data", data, "--name", "search", *flags)
    print(json.dumps(result), file=sys.stderr, flush=True)
    trials, winner = result["trials"], result["trials"][result["winner"]]
    busy = sum(trial["seconds"] for trial in trials) / result["concurrent_trials"] + result["busy_seconds"]
    detail = (
        f"{len(trials)} settings in {took:.0f} s, {1 - busy / took:.1%} of it outside training and validation; "
        f"the winner trained for {result['busy_seconds']:.0f} s; as trials, the first scored {trials[0]['ap']:.3f} "
        f"and the winner {winner['ap']:.3f}: {winner['params']}"
    )
    return label, result["epochs"], f"{result['metrics']['ap']:.3f}", f"{result['test']['ap']:.3f}", detail


def plain(label: str, data: str, epochs: int, seed: int) -> Row:
    trained = submit(data, "control", "--epochs", epochs, "--seed", seed, settings=STEADY)
    test = timed("evaluate", trained["model"], "--data", data, "--split", "test")[0]
    return label, epochs, f"{trained['metrics']['ap']:.3f}", f"{test['ap']:.3f}", ""


def rows(data: str, part: str, epochs: int = 0, *seeds: int) -> Iterator[Row]:
    if part == "search":
        yield tuned("`tune --time 15m`", data, "--time", "15m")
    elif part == "defaults":
        yield from (plain(f"the default, seed {seed}", data, epochs, seed) for seed in seeds)
    else:
        flags = [word for setting in (*STEADY, *BAD_START) for word in ("--set", setting)]
        yield tuned("`tune` from the bad start", data, "--trials", 16, "--epochs", RECOVERY_EPOCHS, *flags)
        yield plain("the default", data, RECOVERY_EPOCHS, 0)


if __name__ == "__main__":
    table(("run", "epochs", "val AP", "test AP", ""), rows(*sys.argv[1:3], *map(int, sys.argv[3:])))
