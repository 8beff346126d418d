"""The device agent. It loads no runtime itself, so it stays small, and a crash is only a failed check."""
