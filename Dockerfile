FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --package windlass && strip -o /windlass target/release/windlass

# glibc and the root certificates that the clouds need; no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /windlass /usr/local/bin/windlass
COPY LICENSE /usr/share/doc/windlass/
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/windlass"]
