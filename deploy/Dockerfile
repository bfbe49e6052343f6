# From the top of the source: docker build -f deploy/Dockerfile -t tailgate:0.1.0 .
FROM debian:12-slim AS build
WORKDIR /source
COPY scripts/deps.sh scripts/
RUN scripts/deps.sh build && scripts/deps.sh package
COPY . .
RUN make package

FROM debian:12-slim
COPY --from=build /source/build/package/*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends /tmp/tailgate_*.deb ca-certificates libpq5 \
    && rm -rf /tmp/tailgate_*.deb /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /data
USER 65532:65532
WORKDIR /data
EXPOSE 8080
ENTRYPOINT ["tailgate"]
