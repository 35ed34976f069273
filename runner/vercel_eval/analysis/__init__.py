"""What can be worked out from records: statistics, comparisons and merged runs."""
