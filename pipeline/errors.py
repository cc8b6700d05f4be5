"""The error that users can act on."""


class PriorflowError(ValueError):
    """Names the value, the cause and the remedy. Commands print it as one message, without a traceback."""


def printable(text: str) -> str:
    """Escape control characters, so that users' text cannot drive a terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)
