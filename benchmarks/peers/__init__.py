"""skhet beside other libraries."""
