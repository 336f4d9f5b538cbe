"""From settings to a running pipeline, and from its telemetry back to the user's terms."""
