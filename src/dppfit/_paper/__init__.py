"""The paper's estimators, and Monte Carlo studies of any estimator."""
