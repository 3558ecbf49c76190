# Builds natively for the target platform, amd64 or arm64. The runtime's glibc must be at least the builder's.
# The builder is the older Debian, because the released Linux binaries come from it and should run on older systems.
ARG BUILDER_IMAGE=docker.io/library/rust:1.95-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian13:nonroot

FROM ${BUILDER_IMAGE} AS build
WORKDIR /src

# Dependencies take nearly all of the time, so they get a layer that only a change of manifest invalidates.
COPY Cargo.toml Cargo.lock ./
COPY crates/aws/Cargo.toml crates/aws/
COPY crates/cloud/Cargo.toml crates/cloud/
COPY crates/core/Cargo.toml crates/core/
COPY crates/engine/Cargo.toml crates/engine/
COPY testbed/Cargo.toml testbed/
# Cargo refuses a manifest whose benchmarks it cannot find.
COPY crates/core/benches crates/core/benches
RUN for crate in . crates/* testbed; do mkdir $crate/src && touch $crate/src/lib.rs; done \
 && echo 'fn main() {}' > src/main.rs \
 && cargo build --release --locked --package pvc-tagger --bin pvc-tagger

COPY crates crates
COPY src src
# COPY keeps modification times, by which Cargo would take the placeholders' build to be fresh.
RUN touch src/main.rs src/lib.rs crates/*/src/lib.rs \
 && cargo build --release --locked --package pvc-tagger --bin pvc-tagger

FROM ${RUNTIME_IMAGE}
ARG VERSION=0.1.0
ARG REVISION=""
ARG SOURCE=""
LABEL org.opencontainers.image.title="pvc-tagger" \
      org.opencontainers.image.description="Tags the cloud volumes behind Kubernetes PersistentVolumeClaims" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}" \
      org.opencontainers.image.source="${SOURCE}"

# Copied so that a runtime base without CA roots works too.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY LICENSE /LICENSE
# The path is k8s-pvc-tagger's, for manifests that spell out the command.
COPY --from=build /src/target/release/pvc-tagger /k8s-pvc-tagger

# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8000 8001
ENTRYPOINT ["/k8s-pvc-tagger"]
