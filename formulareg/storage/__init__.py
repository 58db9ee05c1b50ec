"""Models as plain data with a format number."""

from formulareg.storage.state import from_state, to_state

__all__ = ["from_state", "to_state"]
