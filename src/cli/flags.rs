//! The flags that several commands share, and their variables.

use std::{env, path::PathBuf};

use crate::{
    admin::client::Client,
    config::{Given, Setting, Sources},
    failure::Failure,
    transport::Endpoint,
};

#[derive(clap::Args)]
#[command(after_help = "Each flag is also a variable, such as CSILENS_METRICS, and a setting in the file. \
                        A flag beats a variable, which beats the file.")]
pub struct Flags {
    /// The socket that the orchestrator dials [default: $CSI_ENDPOINT]
    #[arg(long, value_name = "EP")]
    listen: Option<String>,
    /// The socket of a plugin that runs elsewhere
    #[arg(long, value_name = "EP")]
    upstream: Option<String>,
    /// Settings, in TOML
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Serve /metrics, /healthz and /readyz here, such as :9809
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
    /// The socket for tap, top and explain [default: in a private folder, where they find it]
    #[arg(long, value_name = "EP")]
    admin: Option<String>,
    /// Replace a listen socket that is live [default: on with a child, off with --upstream]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    take_over: Option<String>,
    /// Change no call: no retry, rule, remap, timeout, outlive or queue
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    observe_only: Option<String>,
    /// text or json [default: text on a terminal, else json]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<String>,
    /// debug, info, warn, error or off [default: info]
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<String>,
}

/// An empty variable counts as unset, which is how templates leave one out.
pub fn variable(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().into_owned()).filter(|value| !value.is_empty())
}

impl Flags {
    pub fn sources(self) -> Sources {
        let flags = [
            ("listen", self.listen),
            ("upstream", self.upstream),
            ("metrics", self.metrics),
            ("admin", self.admin),
            ("take_over", self.take_over),
            ("observe_only", self.observe_only),
            ("log.format", self.log_format),
            ("log.level", self.log_level),
        ];
        let from_variable =
            |setting, source: String| Some(Given { setting, text: variable(&source)?, source });
        let overrides = flags.into_iter().filter_map(|(setting, flag)| match flag {
            Some(text) => {
                Some(Given { setting, source: format!("--{}", setting.replace(['.', '_'], "-")), text })
            }
            None => from_variable(setting, format!("CSILENS_{}", setting.replace('.', "_").to_uppercase())),
        });
        Sources {
            file: self.config.or_else(|| variable("CSILENS_CONFIG").map(PathBuf::from)),
            overrides: overrides.collect(),
            fallbacks: from_variable("listen", "CSI_ENDPOINT".into()).into_iter().collect(),
        }
    }
}

/// How a viewer reaches the lens.
#[derive(clap::Args)]
pub struct Lens {
    /// The lens's admin socket [default: $CSILENS_ADMIN, or the one that can be found]
    #[arg(long, value_name = "EP")]
    admin: Option<String>,
}

impl Lens {
    pub fn find(self) -> Result<Client, Failure> {
        // Inside the plugin's task, the variables and the settings file are the lens's own.
        let configured = || {
            let sources =
                Sources { file: variable("CSILENS_CONFIG").map(PathBuf::from), ..Sources::default() };
            sources.load().ok()?.settings.admin
        };
        let parse = |text: String| {
            Endpoint::parse(&text).map_err(|problem| Failure::Usage(format!("--admin: \"{text}\" {problem}")))
        };
        let given =
            self.admin.or_else(|| variable("CSILENS_ADMIN")).map(parse).transpose()?.or_else(configured);
        let listen = variable("CSILENS_LISTEN").or_else(|| variable("CSI_ENDPOINT"));
        Client::find(given, listen.and_then(|text| text.parse().ok()))
    }
}
