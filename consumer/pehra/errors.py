"""Errors that a user can act on."""


class PehraError(Exception):
    """Names a cause and its remedy. The command line prints it as one line, without a traceback."""


class FormatError(PehraError):
    """Stored bytes that this release cannot read."""


class DamagedCache(Exception):
    """The cache has been deleted, and must be rebuilt from the ledger."""
