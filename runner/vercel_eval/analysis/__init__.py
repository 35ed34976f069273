"""What is computed from records: statistics, comparisons and merged runs."""
