# The demo plugin, wrapped. Its volumes are folders that last as long as the allocation.
#   nomad job run -var lens_image=IMAGE -var 'quirks=["fail-attach=2"]' demo.nomad.hcl
# Lines marked `lens` are all that the lens adds.

variable "lens_image" { # lens
  type = string         # lens
}                       # lens

variable "plugin_image" {
  description = "By default the lens's image, which holds the demo plugin"
  type        = string
  default     = ""
}

variable "plugin_command" {
  type    = list(string)
  default = ["/bin/csi-lens", "demo-plugin"]
}

variable "quirks" {
  description = "Faults for the plugin to have; see `csi-lens demo-plugin --help`"
  type        = list(string)
  default     = []
}

variable "privileged" {
  description = "If false, the plugin gets only sys_admin, which the client's allow_caps must list"
  type        = bool
  default     = true
}

job "csi-demo" {
  type = "service"

  group "monolith" {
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
        image        = var.plugin_image != "" ? var.plugin_image : var.lens_image
        network_mode = "host"
        privileged   = var.privileged
        cap_add      = var.privileged ? [] : ["sys_admin"]
        security_opt = var.privileged ? [] : ["apparmor=unconfined"]

        entrypoint = ["/alloc/bin/csi-lens", "run", "--metrics=${NOMAD_ADDR_lens}", "--"] # lens
        args = concat(
          var.plugin_command, # lens: the image's own entry point
          ["--endpoint=unix:///csi/csi.sock", "--node-id=${node.unique.name}", "--data-dir=/alloc/data"],
          [for quirk in var.quirks : "--quirk=${quirk}"],
        )
      }

      csi_plugin {
        id        = "demo"
        type      = "monolith"
        mount_dir = "/csi"
      }

      resources {
        cpu    = 100
        memory = 128
      }
    }
  }
}
