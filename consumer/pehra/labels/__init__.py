"""What a label or its silence means: the label rule, the guard and the watermark."""
