"""Making totals, quantiles, intervals and sets hold on new rows. `choice` picks what a task needs."""
