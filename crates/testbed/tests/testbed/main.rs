//! Tests of the testbed itself.

mod control_plane;
