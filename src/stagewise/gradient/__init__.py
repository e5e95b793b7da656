"""One ensemble of gradient-boosted trees."""
