# Azure Disk's node plugin, wrapped. Store its cloud settings first:
#   nomad var put nomad/jobs/azure-disk-node config=@azure.json
# Lines marked `lens` are all that the lens adds.

variable "lens_image" { # lens
  type = string         # lens
}                       # lens

variable "plugin_image" {
  type    = string
  default = "mcr.microsoft.com/oss/v2/kubernetes-csi/azuredisk-csi:v1.34.5"
}

variable "privileged" {
  description = "The plugin cannot mount without it"
  type        = bool
  default     = true
}

job "azure-disk-node" {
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
          "/azurediskplugin", # lens: the image's own entry point
          "--endpoint=unix:///csi/csi.sock",
          "--nodeid=${attr.unique.hostname}", # must be the VM's name
        ]
      }

      env {
        AZURE_CREDENTIAL_FILE = "/secrets/azure.json"
      }

      template {
        destination = "secrets/azure.json"
        data        = "{{ with nomadVar \"nomad/jobs/azure-disk-node\" }}{{ .config }}{{ end }}"
      }

      csi_plugin {
        id        = "azure-disk"
        type      = "node"
        mount_dir = "/csi"
      }

      resources {
        cpu    = 100
        memory = 512
      }
    }
  }
}
