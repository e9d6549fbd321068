"""The subcommands: the only code that knows Hydra."""
