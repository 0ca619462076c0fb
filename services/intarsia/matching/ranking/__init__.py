"""From a query's codes to scored and explained hits."""
