"""The command line: parse, call, print. Heavy modules are imported only by the command that needs them."""
