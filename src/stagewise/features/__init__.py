"""Features that are learned from the training rows, inside each fold."""
