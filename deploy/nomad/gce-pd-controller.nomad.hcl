# GCE Persistent Disk's controller, wrapped. It uses the VM's service account.
# Lines marked `lens` are all that the lens adds.

variable "lens_image" { # lens
  type = string         # lens
}                       # lens

variable "plugin_image" {
  type    = string
  default = "registry.k8s.io/cloud-provider-gcp/gcp-compute-persistent-disk-csi-driver:v1.26.0"
}

job "gce-pd-controller" {
  type = "service"

  group "controller" {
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

        entrypoint = ["/alloc/bin/csi-lens", "run", "--metrics=${NOMAD_ADDR_lens}", "--"] # lens
        args = [
          "/gce-pd-csi-driver", # lens: not the image's entry script, which passes no signal on
          "--endpoint=unix:/csi/csi.sock",
          "--run-node-service=false",
        ]
      }

      csi_plugin {
        id        = "gce-pd"
        type      = "controller"
        mount_dir = "/csi"
      }

      resources {
        cpu    = 100
        memory = 256
      }
    }
  }
}
