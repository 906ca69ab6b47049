//! Tests of the testbed itself.

mod checker;
mod control_plane;
mod scripted;
