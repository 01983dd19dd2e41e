"""From raw rows to named blocks of features. Nothing here sees a label."""
