# GCE Persistent Disk's node plugin, wrapped. The client's Docker driver must have volumes enabled.
# Lines marked `lens` are all that the lens adds.

variable "lens_image" { # lens
  type = string         # lens
}                       # lens

variable "plugin_image" {
  type    = string
  default = "registry.k8s.io/cloud-provider-gcp/gcp-compute-persistent-disk-csi-driver:v1.26.0"
}

variable "udev_paths" {
  description = "Host folders that the driver needs to run udevadm"
  type        = list(string)
  default     = ["/etc/udev", "/lib/udev", "/run/udev", "/sys"]
}

variable "privileged" {
  description = "The plugin cannot mount without it"
  type        = bool
  default     = true
}

job "gce-pd-node" {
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
        volumes      = [for path in var.udev_paths : "${path}:${path}"]

        entrypoint = ["/alloc/bin/csi-lens", "run", "--metrics=${NOMAD_ADDR_lens}", "--"] # lens
        args = [
          "/gce-pd-csi-driver", # lens: not the image's entry script, which passes no signal on
          "--endpoint=unix:/csi/csi.sock",
          "--run-controller-service=false",
        ]
      }

      csi_plugin {
        id        = "gce-pd"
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
