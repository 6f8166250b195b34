"""The one exception that the command line prints as a single line."""


class InputError(ValueError):
    """A user-supplied value or file is invalid. The message names it and the cause."""
