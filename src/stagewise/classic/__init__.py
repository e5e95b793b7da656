"""AdaBoost and least-squares boosting of any base system."""
