"""What `patch` does to the training models of mindformers."""
