# Built by deploy/release/image.sh, which supplies the static binary.
FROM scratch
LABEL org.opencontainers.image.title="csi-lens" org.opencontainers.image.licenses="Apache-2.0"
COPY csi-lens /bin/csi-lens
ENTRYPOINT ["/bin/csi-lens"]
