"""Sound devices, their streams, and the compiled callback."""
