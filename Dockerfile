# Builds natively for the target platform, amd64 or arm64. The runtime's glibc must be at least the builder's.
# The builder is the older Debian, because the released Linux binaries come from it and should run on older systems.
ARG BUILDER_IMAGE=docker.io/library/rust:1.95-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian13:nonroot

FROM ${BUILDER_IMAGE} AS build
WORKDIR /src

# Dependencies take nearly all of the time, so they get a layer that only a change of manifest invalidates.
COPY Cargo.toml Cargo.lock ./
COPY core/Cargo.toml core/
COPY testbed/Cargo.toml testbed/
# Cargo refuses a manifest whose benchmarks it cannot find.
COPY core/benches core/benches
RUN mkdir src core/src testbed/src \
 && echo 'fn main() {}' > src/main.rs \
 && touch src/lib.rs core/src/lib.rs testbed/src/lib.rs \
 && cargo build --release --locked --package pvc-tagger --bin pvc-tagger

COPY core/src core/src
COPY src src
# COPY keeps modification times, by which Cargo would take the placeholders' build to be fresh.
RUN touch src/main.rs src/lib.rs core/src/lib.rs \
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
