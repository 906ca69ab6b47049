//! The model and every decision; no I/O.
