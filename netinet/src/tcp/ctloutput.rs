//! TCP's socket options. FreeBSD: `tcp_ctloutput`. Stevens, section 30.6.

use sys::errno::Errno;

use super::Tcp;
use super::cc::Cc;
use super::mss::MIN_MAXSEG;
use super::var::{Tcpcb, Tf};
use crate::opt::Name;
use crate::opt::sealed::Raw;
use crate::trace::TcpTimer;
use crate::{Sysctls, TcpState};

/// RFC 9293, section 3.8.6.3.
const MAX_DELACK_TIME: u32 = 500;

fn switch(name: Name) -> Option<Tf> {
    match name {
        Name::TCP_NODELAY => Some(Tf::NODELAY),
        Name::TCP_NOPUSH => Some(Tf::NOPUSH),
        Name::TCP_NOOPT => Some(Tf::NOOPT),
        Name::TCP_ACK_BEFORE_SLEEP => Some(Tf::ACK_BEFORE_SLEEP),
        Name::TCP_HOLD_SYN => Some(Tf::HOLD_SYN),
        _ => None,
    }
}

impl Tcp<'_> {
    pub(crate) fn tcp_ctloutput_set(&mut self, name: Name, value: Raw) -> Result<(), Errno> {
        let (tp, number) = (&mut *self.tp, value.number);
        let up_to = |max: u32| if number <= max { Ok(number) } else { Err(Errno::EINVAL) };
        let millis = up_to(i32::MAX as u32);
        let word_in =
            |names: &[&str]| names.iter().position(|&name| name == value.word).ok_or(Errno::ENOENT);
        match name {
            Name::TCP_MAXSEG => {
                let least = (self.net.sysctl.minmss() - 40).max(MIN_MAXSEG);
                tp.t_maxseg =
                    up_to(tp.t_maxseg).ok().filter(|&mss| mss >= least).ok_or(Errno::EINVAL)?;
            }
            Name::IPV6_USE_MIN_MTU => self.inp.options.min_mtu = number != 0,
            // A new algorithm starts from the window as it is, and from none of the old one's state.
            Name::TCP_CONGESTION => tp.t_cc = Cc::new(word_in(Sysctls::CC_NAMES)?),
            Name::TCP_AUTOCORK => tp.t_devq.autocork = word_in(Sysctls::AUTOCORK_NAMES)? as u8,
            Name::TCP_KEEPINIT => tp.t_tunables.keepinit = millis?,
            Name::TCP_KEEPIDLE => tp.t_tunables.keepidle = millis?,
            Name::TCP_KEEPINTVL => tp.t_tunables.keepintvl = millis?,
            Name::TCP_KEEPCNT => tp.t_tunables.keepcnt = millis?,
            Name::TCP_MAXUNACKTIME => tp.t_tunables.maxunacktime = millis?,
            Name::TCP_DELACK_SEGS => tp.t_tunables.delack_segs = up_to(u16::MAX.into())? as u16,
            Name::TCP_DELACK_TIME => tp.t_tunables.delacktime = up_to(MAX_DELACK_TIME)? as u16,
            _ => tp.t_flags.set(switch(name).ok_or(Errno::ENOPROTOOPT)?, number != 0),
        }
        self.apply_option(name);
        Ok(())
    }

    /// Makes a new value count for what is already under way.
    fn apply_option(&mut self, name: Name) {
        let (tp, sysctl, state) = (&*self.tp, &self.net.sysctl, self.tp.t_state);
        match name {
            _ if state <= TcpState::Listen => {}
            Name::TCP_NOPUSH if !tp.is(Tf::NOPUSH) && state.have_established() => self.tcp_output(),
            Name::IPV6_USE_MIN_MTU => self.fit_path(),
            Name::TCP_KEEPINIT if !state.have_established() => {
                self.tcp_timer_activate(TcpTimer::Keep, tp.keepinit(sysctl));
            }
            Name::TCP_KEEPIDLE if (TcpState::Established..=TcpState::Closing).contains(&state) => {
                self.tcp_timer_activate(TcpTimer::Keep, tp.keepidle(sysctl));
            }
            Name::TCP_KEEPINTVL | Name::TCP_KEEPCNT
                if state == TcpState::FinWait2 && tp.t_timers.is_active(TcpTimer::TwoMsl) =>
            {
                self.tcp_start_finwait2();
            }
            _ => {}
        }
    }
}

impl Tcpcb {
    pub fn tcp_ctloutput_get(&self, name: Name, sysctl: &Sysctls) -> Result<Raw, Errno> {
        let word = |word| Ok(Raw { number: 0, word });
        let number = match name {
            Name::TCP_CONGESTION => return word(Sysctls::CC_NAMES[self.t_cc.index()]),
            Name::TCP_AUTOCORK => {
                return word(Sysctls::AUTOCORK_NAMES[usize::from(self.t_devq.autocork)]);
            }
            Name::TCP_MAXSEG => self.t_maxseg,
            Name::TCP_KEEPINIT => self.keepinit(sysctl),
            Name::TCP_KEEPIDLE => self.keepidle(sysctl),
            Name::TCP_KEEPINTVL => self.keepintvl(sysctl),
            Name::TCP_KEEPCNT => self.keepcnt(sysctl),
            Name::TCP_MAXUNACKTIME => self.maxunacktime(sysctl),
            Name::TCP_DELACK_SEGS => self.delack_segs(sysctl).into(),
            Name::TCP_DELACK_TIME => self.delacktime(sysctl),
            _ => self.is(switch(name).ok_or(Errno::ENOPROTOOPT)?).into(),
        };
        Ok(number.into())
    }
}
