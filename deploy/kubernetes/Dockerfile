# From the root of the checkout: docker build -f deploy/kubernetes/Dockerfile -t rocemon:0.1.0 .
# Checked statically only: it has not been built.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path analyzer --root /out

# Hooks need a shell, and webhooks the certificates.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/bin/rocemon /usr/local/bin/rocemon
ENTRYPOINT ["rocemon"]
