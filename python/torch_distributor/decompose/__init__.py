"""Splits a GraphNet sample into smaller samples. `torch-distributor decompose` runs this.

A copy of this folder travels with each request, so it imports nothing of the package around it.
"""


class DecomposeError(Exception):
    """The sample or the request is at fault. The message is for the user."""
