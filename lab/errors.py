"""What the lab raises when it cannot go on. The message says why, and what to do."""


class LabError(Exception):
    """Something in the lab failed."""


class Unavailable(LabError):
    """This host lacks something that the lab cannot get by itself. Tests skip on it."""
