"""Reading what users bring, and serving it in batches. Knows no model."""
