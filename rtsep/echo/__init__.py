"""Cancelling a loudspeaker's echo, from a channel that holds what it played."""
