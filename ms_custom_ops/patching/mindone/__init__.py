"""What `patch` does to the models of mindone."""
