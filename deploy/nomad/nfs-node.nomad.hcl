# csi-driver-nfs's node plugin, wrapped. Its mounts need the host's network to outlive a restart.
# Lines marked `lens` are all that the lens adds.

variable "lens_image" { # lens
  type = string         # lens
}                       # lens

variable "plugin_image" {
  type    = string
  default = "registry.k8s.io/sig-storage/nfsplugin:v4.13.4"
}

variable "privileged" {
  description = "The plugin cannot mount without it"
  type        = bool
  default     = true
}

job "nfs-node" {
  type = "system"

  group "node" {
    network {        # lens
      port "lens" {} # lens: a dynamic port, as plugins share the host's network
    }                # lens

    service {                                   # lens
      provider = "nomad"                        # lens
      name     = "csi-lens"                     # lens
      port     = "lens"                         # lens
      tags     = ["workload=${NOMAD_JOB_NAME}"] # lens
    }                                           # lens

    task "install-lens" {                        # lens
      driver = "docker"                          # lens
      lifecycle {                                # lens
        hook = "prestart"                        # lens
      }                                          # lens
      config {                                   # lens
        image        = var.lens_image            # lens
        args         = ["install", "/alloc/bin"] # lens
        network_mode = "none"                    # lens
      }                                          # lens
      resources {                                # lens
        cpu    = 50                              # lens
        memory = 64                              # lens
      }                                          # lens
    }                                            # lens

    task "plugin" {
      driver       = "docker"
      kill_timeout = "30s"

      config {
        image        = var.plugin_image
        network_mode = "host"
        privileged   = var.privileged

        entrypoint = ["/alloc/bin/csi-lens", "run", "--metrics=${NOMAD_ADDR_lens}", "--"] # lens
        args = [
          "/nfsplugin", # lens: the image's own entry point
          "--endpoint=unix:///csi/csi.sock",
          "--nodeid=${node.unique.name}",
        ]
      }

      csi_plugin {
        id        = "nfs"
        type      = "node"
        mount_dir = "/csi"
      }

      resources {
        cpu    = 100
        memory = 256
      }
    }
  }
}
