"""The error that parsers and corpus readers raise."""

from onmt_wr.errors import UserError


class ReadError(UserError):
    """An input file that cannot be read, with the reason and the advice in separate fields.

    The advice may name options of one command. A caller that has other options combines
    `reason` with its own advice.
    """

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(f"{reason}\n{advice}" if advice else reason)
        self.reason = reason
        self.advice = advice
