"""The base of every error that is meant for a user."""


class BatchyardError(Exception):
    """A failure whose message names the place, the cause and the fix. It is shown without a traceback."""
