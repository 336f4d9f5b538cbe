"""Weiss and Ellis's single-channel masks, and missing-data reconstruction."""
