# Read after ../e2e/agent.hcl, which keeps the agent from probing the network.
client {
  options = {
    "driver.allowlist" = "docker"
  }
}

plugin "docker" {
  config {
    allow_caps = ["all"]
    volumes {
      enabled = true
    }
    gc {
      image     = false
      container = false
    }
  }
}
