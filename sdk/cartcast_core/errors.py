"""Each message says what failed, the value at fault and the next step, and never a secret."""


class CartcastError(Exception):
    """The root of every error that cartcast raises on purpose."""


class InputError(CartcastError, ValueError):
    """A file, setting, argument or request that cannot be used as it is."""


class NotEnoughDataError(CartcastError):
    """The shop has too few events or buyers for the job."""


class SourceError(CartcastError):
    """An analytics service refused or failed, and asking again will not help."""


class TemporarySourceError(SourceError):
    """An analytics service failed in a way that is worth retrying."""

    def __init__(self, message: str, *, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class IncompleteDayError(SourceError):
    """A source cannot give one day whole. That day is left out, and the pull goes on."""
