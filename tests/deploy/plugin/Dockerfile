# Stands in for every plugin's image, so it has each one's entry point.
FROM scratch
COPY busybox storage-server /bin/
COPY entry.sh /entry.sh
RUN ["/bin/busybox", "--install", "-s", "/bin"]
RUN for name in nfsplugin azurediskplugin gce-pd-csi-driver bin/aws-ebs-csi-driver; do ln -s /entry.sh /$name; done
ENTRYPOINT ["/entry.sh"]
