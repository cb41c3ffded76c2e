# A container that runs one script on a volume.
variable "volume" {
  type = string
}

variable "script" {
  type = string
}

variable "image" {
  type = string
}

job "app" {
  type = "batch"

  group "app" {
    volume "data" {
      type            = "csi"
      source          = var.volume
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }

    task "app" {
      driver = "docker"

      config {
        image        = var.image
        network_mode = "none"
        entrypoint   = ["/bin/sh", "-c", var.script]
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }
    }
  }
}
