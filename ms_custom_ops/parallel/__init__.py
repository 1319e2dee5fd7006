"""Our functions on tensors that are split over several devices."""
