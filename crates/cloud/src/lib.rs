//! The back ends of node groups, behind one interface.
