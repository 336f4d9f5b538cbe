"""The ways to separate. Each is a plug-in, as a user's is, and table.py lists them."""
