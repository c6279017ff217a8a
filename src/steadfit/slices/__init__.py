"""The search for sites, batches and periods whose labels are at odds with the rest."""
