"""The learners as a scikit-learn library."""
