"""The classifier's accuracy, against scikit-learn's."""
