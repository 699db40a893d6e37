//! Putting a stack on a device: ours in a private namespace, or one of the user's.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use anyhow::{Context, Result};
use bsdnet::{Stack, Sysctls};
use bsdnet_host::{Device, Driver, random_seed};
use bsdnet_netns::{KERNEL_V4, KERNEL_V6, PREFIX_V4, PREFIX_V6, STACK_V4, STACK_V6};

use crate::options::usage;

/// Packets that the kernel may queue for us. The usual 500 is less than a window of plain ones.
pub const QUEUE_LEN: u32 = 16_384;

/// How long `--busy-poll` spins before each sleep.
pub const BUSY_POLL: Duration = Duration::from_micros(200);

/// `--tun`, `--addr` and `--gateway`.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None, next_help_heading = "A device of your own")]
pub struct Attachment {
    /// Attach to this device instead of making a private network namespace
    #[arg(long, value_name = "NAME", requires = "addr")]
    pub tun: Option<String>,
    /// The stack's address on it, such as 10.0.0.2/24 (may be repeated)
    #[arg(long, value_name = "ADDR/LEN", requires = "tun", value_parser = parse_prefix)]
    addr: Vec<(IpAddr, u8)>,
    /// The default route's next hop (may be repeated, for IPv4 and IPv6)
    #[arg(long, value_name = "ADDR", requires = "tun")]
    gateway: Vec<IpAddr>,
}

impl Attachment {
    /// The stack's addresses on a link with this `mtu`.
    pub fn addresses(&self, mtu: u32) -> Vec<(IpAddr, u8)> {
        match self.tun {
            Some(_) => self.addr.clone(),
            // IPv6 cannot run on so small a link.
            None if mtu < 1280 => vec![(STACK_V4.into(), PREFIX_V4)],
            None => vec![(STACK_V4.into(), PREFIX_V4), (STACK_V6.into(), PREFIX_V6)],
        }
    }

    /// A new stack on `device`, with its addresses and routes.
    pub fn driver(
        &self,
        sysctls: &Sysctls,
        device: impl Device + Send + 'static,
    ) -> Result<Driver> {
        let addresses = self.addresses(device.config().mtu);
        let mut driver = Driver::new(new_stack(sysctls)?, device)?;
        let (now, interface) = (driver.now(), driver.interface());
        for &(addr, len) in &addresses {
            let added = driver.stack_mut().add_address(now, interface, addr, len);
            added
                .map_err(|errno| usage(format!("cannot use the address {addr}/{len}: {errno}")))?;
        }
        let ours = [KERNEL_V4.into(), KERNEL_V6.into()];
        let gateways =
            if self.tun.is_some() { &self.gateway[..] } else { &ours[..addresses.len()] };
        for &gateway in gateways {
            let added = driver.stack_mut().add_route(any(gateway), 0, interface, Some(gateway));
            added.map_err(|errno| usage(format!("cannot use the gateway {gateway}: {errno}")))?;
        }
        Ok(driver)
    }
}

pub fn new_stack(sysctls: &Sysctls) -> Result<Stack> {
    Ok(Stack::new(sysctls.clone(), random_seed().context("cannot make a stack")?))
}

/// The unspecified address of the family of `addr`.
pub fn any(addr: IpAddr) -> IpAddr {
    if addr.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }
}

/// An address alone is taken to be on a /24 or a /64.
fn parse_prefix(text: &str) -> Result<(IpAddr, u8), String> {
    let (addr, len) = text.split_once('/').map_or((text, None), |(addr, len)| (addr, Some(len)));
    let addr: IpAddr = addr.parse().map_err(|_| format!("{addr:?} is not an IP address"))?;
    let (usual, most) = if addr.is_ipv4() { (24, 32) } else { (64, 128) };
    let len = len.map_or(Some(usual), |len| len.parse().ok()).filter(|&len| len <= most);
    Ok((addr, len.ok_or(format!("the prefix length must be 0 to {most}"))?))
}
