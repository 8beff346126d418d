"""For each line of its input, `FOLDER N`, makes a pass that is killed at its Nth line of the agent's or TUF's code.

It answers with the lines run, or `killed`. Each pass is a fork, which saves the imports.
"""

import os
import signal
import sys

from lightdet_edge.agent.passes import Agent


def one_pass(folder, last):
    lines = 0

    def trace(frame, event, _):
        nonlocal lines
        if not any(part in frame.f_code.co_filename for part in ("lightdet_edge", "ngclient/updater.py")):
            return None
        if (lines := lines + (event == "line")) == last:
            os.killpg(0, signal.SIGKILL)
        return trace

    os.setpgid(0, 0)
    agent = Agent(sys.argv[1], folder)
    sys.settrace(trace)
    trouble = agent.sync().trouble
    print(trouble or lines, flush=True)


for line in sys.stdin:
    if not (child := os.fork()):
        try:
            one_pass(line.rpartition(" ")[0], int(line.split()[-1]))
        finally:
            os._exit(0)
    if os.waitpid(child, 0)[1]:
        print("killed", flush=True)
