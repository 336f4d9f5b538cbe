"""Reading, writing and processing files, pipes and recordings."""
