# From the top of the repository: docker build -f examples/cluster/Dockerfile -t simload:dev .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# What `simload version` prints in the image.
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-X main.version=${VERSION}" -o /simload ./cmd/simload

# This base has root certificates and time zones, and no C library: a shipped provider must be linked statically.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /simload /usr/local/bin/simload
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/simload"]
CMD ["agent"]
