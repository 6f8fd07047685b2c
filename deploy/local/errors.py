"""Why a local service could not run."""


class LocalError(Exception):
    """The message names the cause and the way out, in one line."""
