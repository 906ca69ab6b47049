//! The virtual-time driver.
