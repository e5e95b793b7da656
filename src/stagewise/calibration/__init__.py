"""Making totals, quantiles, intervals and sets hold on new rows. A task picks what it needs."""
