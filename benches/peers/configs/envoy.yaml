static_resources:
  listeners:
    - address: { pipe: { path: "@LISTEN@" } }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: csi
                codec_type: HTTP2
                access_log:
                  - name: envoy.access_loggers.file
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog
                      path: access.log
                route_config:
                  virtual_hosts:
                    - name: plugin
                      domains: ["*"]
                      routes: [{ match: { prefix: / }, route: { cluster: plugin, timeout: 0s } }]
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: plugin
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http2_protocol_options: {} }
      load_assignment:
        cluster_name: plugin
        endpoints: [{ lb_endpoints: [{ endpoint: { address: { pipe: { path: "@UPSTREAM@" } } } }] }]
