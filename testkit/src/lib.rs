//! What rocemon's tests, benchmarks and fuzz targets need, and the product does not.
