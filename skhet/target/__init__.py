"""What is to be predicted: `y`, read once. Nothing here is public."""
