# The gateway:                   docker build -t snowgate .
# With the built-in simulator:   docker build -t snowgate:demo --target demo .
ARG BASE=gcr.io/distroless/cc-debian12:nonroot

FROM rust:1.95-bookworm AS source
# It lists the crates in the binary, where the SBOM and image scanners find them.
RUN cargo install --locked cargo-auditable --version ^0.7
# See docs/start/install.md.
ENV AWS_LC_SYS_NO_JITTER_ENTROPY=1
WORKDIR /src
COPY . .

FROM source AS build
RUN cargo auditable install --locked --profile dist --path . --root /out --no-default-features

FROM source AS build-demo
RUN cargo auditable install --locked --profile dist --path . --root /out

FROM ${BASE} AS runtime
USER 65532:65532
ENV HOST=0.0.0.0 PORT=8000
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=3s CMD ["/usr/local/bin/snowgate", "health"]
ENTRYPOINT ["/usr/local/bin/snowgate"]

FROM runtime AS demo
COPY --from=build-demo /out/bin/snowgate /usr/local/bin/snowgate
CMD ["demo"]

FROM runtime AS gateway
COPY --from=build /out/bin/snowgate /usr/local/bin/snowgate
CMD ["serve"]
