"""Networks and pretrained encoders. Knows nothing of label noise."""
