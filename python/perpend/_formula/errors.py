"""The exceptions that stop the evaluation of a factor. Neither reaches the user."""


class Misuse(Exception):
    """An operation that its operands do not allow. `Evaluation` adds the name of the term."""


class NeedsScan(Exception):
    """A factor cannot be computed until all chunks have been scanned."""
