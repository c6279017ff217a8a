"""Examples, annotations, scores, folds and batches: what the other packages pass between them."""
