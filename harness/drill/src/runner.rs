//! The way in: what a script starts from, and the call that runs it.

use bsdnet::{Family, Preset, Sysctls};

use crate::failure::Failure;
use crate::frame::Frame;
use crate::script::{self, Script};
use crate::session::Session;

/// What every script starts from. Each one gets a fresh stack.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Runner {
    /// The sysctls. The default is [`Runner::preset`] of FreeBSD's.
    pub sysctls: Sysctls,
    /// The family of a script that has no `--ip_version`. The default is IPv4.
    pub family: Family,
}

impl Default for Runner {
    fn default() -> Self {
        Self::preset(Preset::default())
    }
}

impl Runner {
    /// The most bytes that a script may have.
    pub const MAX_SCRIPT_LEN: usize = script::MAX_LEN;

    /// Starts scripts from `preset`, with `kern.ipc.maxsockbuf` lowered to the 2 MiB that
    /// FreeBSD's test suite takes for granted.
    pub fn preset(preset: Preset) -> Self {
        let name = "kern.ipc.maxsockbuf";
        let most = 2 << 20;
        let mut sysctls = Sysctls::preset(preset);
        if sysctls.get(name).is_ok_and(|it| it.value().parse().is_ok_and(|n: u32| n > most)) {
            sysctls.set(name, &most.to_string()).expect("2 MiB is in range");
        }
        Self { sysctls, family: Family::Inet }
    }

    /// Parses and runs `script`. Whatever the text, this takes bounded time and memory.
    ///
    /// # Errors
    /// The first line that is not understood, needs a feature that the stack lacks, or expects
    /// something that did not happen.
    pub fn run(&self, script: &str) -> Result<(), Failure> {
        self.run_observed(script, |_| {})
    }

    /// Like [`run`](Self::run), and shows `observer` each packet that goes in or out.
    ///
    /// # Errors
    /// As for `run`.
    pub fn run_observed(
        &self,
        script: &str,
        observer: impl FnMut(&Frame<'_>),
    ) -> Result<(), Failure> {
        self.run_printing(script, observer, |_| {})
    }

    /// Like [`run_observed`](Self::run_observed), and gives `print` each line that the script
    /// prints.
    ///
    /// # Errors
    /// As for `run`.
    #[doc(hidden)]
    pub fn run_printing(
        &self,
        script: &str,
        mut observer: impl FnMut(&Frame<'_>),
        mut print: impl FnMut(&str),
    ) -> Result<(), Failure> {
        let script = Script::parse(script, self.family)?;
        Session::new(&script.options, self.sysctls.clone(), &mut observer, &mut print)?
            .run(&script.events)
    }
}
