//! `bsdnet lab`.

use std::process::ExitCode;

use crate::options::Tuning;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    tuning: Tuning,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.tuning.sysctls()?;
    anyhow::bail!("lab is not written yet")
}
