"""What is wrong with a stack's images, as pure functions."""
