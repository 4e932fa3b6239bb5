# From the top of the repository: docker build -f examples/cluster/Dockerfile -t simload .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# Agents run only plans of their own version, so give the one that `simload version` prints where you apply.
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-X main.version=${VERSION}" -o /simload ./cmd/simload

# This base has root certificates and time zones, and no C library: a shipped provider must be linked statically.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /simload /usr/local/bin/simload
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/simload"]
CMD ["agent"]
