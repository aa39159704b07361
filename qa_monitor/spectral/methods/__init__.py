"""Each method's `apply` turns images into outputs (slice, output, row, column), which an energy table weighs."""
