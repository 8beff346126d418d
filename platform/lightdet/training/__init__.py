"""The one training loop. It knows a rank, a world size and something to report to, and nothing of Ray."""
