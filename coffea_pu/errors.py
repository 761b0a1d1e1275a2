"""The errors that a user can mend. The commands print them as one message."""


class UserError(ValueError):
    """A setting or an input that cannot be used. The message says what was found, where, and what to do."""


class InputError(UserError):
    """An event file that cannot be read, or holds no usable particles."""
