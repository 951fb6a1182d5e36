//! Settings, from flags and from a file.
