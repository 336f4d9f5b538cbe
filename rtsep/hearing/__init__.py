"""A hearing aid: audiograms, prescriptions, compression, own voice and acoustic feedback."""
