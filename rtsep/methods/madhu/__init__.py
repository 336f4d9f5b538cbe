"""Madhu's spatial masks on a delay-and-sum beam."""
