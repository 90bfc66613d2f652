"""The Cohort panel maps many cases and evaluates predictors on them."""
