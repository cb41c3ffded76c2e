//! Arguments and rendering, a file for each command.

mod check;
mod demo;
mod demo_plugin;
mod flags;
mod install;
mod run;

use clap::Parser;

use crate::failure::Failure;

/// See, and repair, the calls between an orchestrator and a CSI storage plugin.
#[derive(Parser)]
#[command(name = "csi-lens", version, max_term_width = 100, after_help = "New here? Try `csi-lens demo`.")]
pub enum Cli {
    /// Stand in front of a plugin
    Run(run::Args),
    /// Validate the settings and print them as resolved
    Check(check::Args),
    /// Show the whole product, with nothing else installed
    Demo(demo::Args),
    /// Run a CSI plugin with in-memory volumes, and the faults that you ask for
    DemoPlugin(demo_plugin::Args),
    /// Copy this binary into a folder, for init containers that have no cp
    Install(install::Args),
}

impl Cli {
    /// Returns the exit status.
    pub async fn run(self) -> Result<u8, Failure> {
        match self {
            Self::Run(args) => return args.run().await,
            Self::Check(args) => args.run(),
            Self::Install(args) => args.run(),
            Self::Demo(args) => args.run().await,
            Self::DemoPlugin(args) => args.run().await,
        }
        .map(|()| 0)
    }
}
