"""The error for an invalid contribution, as opposed to an exception that one of its steps raises."""


class FeatureError(ValueError):
    """A `Feature` or `Stage` has an invalid input, step or result.

    Parameters
    ----------
    cause : str
        What is invalid.
    advice : str, optional
        How to fix it.

    Examples
    --------
    >>> str(FeatureError("The result has no columns.", "Return at least one."))
    'The result has no columns. Return at least one.'
    """

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause, advice)
        self.cause = cause
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.cause} {self.advice}".strip()
