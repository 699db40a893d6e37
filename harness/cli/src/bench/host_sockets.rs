//! The servers on bsdnet-host's blocking and tokio sockets.

use std::sync::Arc;

use anyhow::{Result, bail};
use bsdnet_host::Driver;
use bsdnet_load::Service;

use super::duty::Duty;

pub fn serve_blocking(_: &Arc<Duty>, _: Service, _: Driver) -> Result<()> {
    bail!("the blocking server is not written yet")
}

pub fn serve_tokio(_: &Arc<Duty>, _: Service, _: Driver) -> Result<()> {
    bail!("the tokio server is not written yet")
}
