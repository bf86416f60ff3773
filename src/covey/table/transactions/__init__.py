"""Transaction tables: their columns, and their aggregation to one row per customer."""
