//! Each back end against a mock of its provider on loopback.

mod aws;
mod azure;
mod gce;
mod grpc;
mod metadata;
mod mock;
mod patience;
