# A controller with the lens in a task of its own, so that either can restart without the other.
# It does not suit a node plugin: only the task with `csi_plugin` gets the folders to mount into.
# Lines marked `lens` are all that the lens adds.

variable "lens_image" { # lens
  type = string         # lens
}                       # lens

variable "plugin_image" {
  type    = string
  default = "public.ecr.aws/ebs-csi-driver/aws-ebs-csi-driver:v1.64.0"
}

variable "plugin_args" {
  description = "All but the endpoint"
  type        = list(string)
  default     = ["controller"]
}

variable "plugin_id" {
  type    = string
  default = "aws-ebs"
}

job "separate-controller" {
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

    task "plugin" {
      driver       = "docker"
      kill_timeout = "30s"

      lifecycle {            # lens: a sidecar stops last, so the lens can finish its calls
        hook    = "prestart" # lens
        sidecar = true       # lens
      }                      # lens

      config {
        image        = var.plugin_image
        network_mode = "host"
        args         = concat(var.plugin_args, ["--endpoint=unix:///alloc/plugin.sock"]) # lens: was /csi/csi.sock
      }

      resources {
        cpu    = 100
        memory = 256
      }
    }

    task "lens" { # lens: the whole task
      driver       = "docker"
      kill_timeout = "30s" # longer than drain_timeout, which is 25s

      config {
        image        = var.lens_image
        network_mode = "host"
        args         = ["run", "--metrics=${NOMAD_ADDR_lens}", "--upstream=/alloc/plugin.sock"]
      }

      csi_plugin { # moved here from the plugin's task
        id        = var.plugin_id
        type      = "controller"
        mount_dir = "/csi"
      }

      resources {
        cpu    = 50
        memory = 160
      }
    }
  }
}
