"""The kinds of covariance. Each estimates, describes and saves itself."""
