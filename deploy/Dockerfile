# Build from the repository's root: docker build -f deploy/Dockerfile .
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN --mount=type=cache,target=/root/.cache/go-build \
    go build -ldflags "-s -w -X main.version=$VERSION" -o /taplake ./cmd/taplake

# DuckDB needs glibc and libstdc++, which this image has. curl is for health checks.
FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home taplake && install -d -o taplake /data /trino
COPY --from=build /taplake /usr/local/bin/taplake
USER 10001
WORKDIR /home/taplake
ENV TAPLAKE_DATA=/data
EXPOSE 8080 9090
ENTRYPOINT ["taplake"]
CMD ["up", "--listen", "0.0.0.0:8080"]
