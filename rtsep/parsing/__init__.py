"""Reading and checking what users write."""
