"""Which labels are wrong, and what checked rows teach about the rest."""
