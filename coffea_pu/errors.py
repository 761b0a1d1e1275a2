"""The errors that a user can mend. The commands print them as one message."""


class UserError(ValueError):
    """A setting or an input that cannot be used. The message says what was found, where, and what to do.

    Example:
        >>> pu.Puppi(cone=5)
        Traceback (most recent call last):
        coffea_pu.errors.UserError: PUPPI needs a cone from 0.01 to 2 ...
    """


class InputError(UserError):
    """An event file that cannot be read, or holds no usable particles.

    Example:
        >>> pu.read("missing.root")
        Traceback (most recent call last):
        coffea_pu.errors.InputError: missing.root: no such file
    """
