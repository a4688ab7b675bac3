# From the repository's root: docker build -f deploy/Dockerfile -t flotilla:local .
FROM golang:1.26 AS build
WORKDIR /out/data
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/flotilla ./cmd/flotilla

FROM scratch
COPY --from=build /out/flotilla /usr/local/bin/flotilla
# A new volume takes this directory's owner.
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
# Protected mode turns other machines away until there is a password.
ENV PATH=/usr/local/bin FLOTILLA_DIR=/data FLOTILLA_BIND="* -::*"
VOLUME /data
EXPOSE 6379
HEALTHCHECK --interval=5s --timeout=5s --start-period=1m CMD ["flotilla", "ping", "--timeout", "4s"]
ENTRYPOINT ["flotilla"]
CMD ["serve"]
