"""The losses over a vocabulary, and the pieces that they share."""
