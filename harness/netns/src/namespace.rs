//! Making namespaces, and running threads in them.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::{panic, thread};

use crate::netlink::{Netlink, Request};
use crate::{Link, cannot, check, link};

/// A network namespace of our own. It lasts while a handle, a thread or a socket is in it.
#[derive(Clone, Debug)]
pub struct Namespace {
    file: Arc<File>,
    pub(crate) netlink: Arc<Netlink>,
}

/// Moves the calling thread into a new network namespace, with loopback up. Threads and
/// processes that it starts afterwards are there too.
///
/// Without privilege the process first enters a user namespace, which the kernel allows only
/// while it has a single thread.
///
/// # Errors
/// If the system forbids it; the message says how to get the right.
pub fn enter() -> io::Result<Namespace> {
    IdMaps::to_root().unshare().map_err(explain_refusal)?;
    let path = "/proc/thread-self/ns/net";
    let file = File::open(path).map_err(cannot(format_args!("open {path}")))?;
    let netlink = Netlink::open().map_err(cannot("open a netlink socket"))?;
    let namespace = Namespace { file: Arc::new(file), netlink: Arc::new(netlink) };
    namespace.link("lo")?.up().map_err(explain_refusal)?;
    Ok(namespace)
}

/// Starts `command` in a new, empty network namespace, with the right to make more. Unlike
/// [`enter`], this works from an unprivileged process that has threads.
///
/// # Errors
/// As for [`enter`], or if the command cannot be started.
pub fn spawn_isolated(command: &mut Command) -> io::Result<Child> {
    let maps = IdMaps::to_root();
    // SAFETY: `unshare` makes only system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(move || maps.unshare()) }.spawn().map_err(explain_refusal)
}

impl Namespace {
    /// Makes another namespace, and leaves the calling thread where it is.
    ///
    /// # Errors
    /// As for [`enter`].
    pub fn another(&self) -> io::Result<Self> {
        self.run(enter)?
    }

    /// Moves the calling thread here.
    ///
    /// # Errors
    /// If the kernel refuses.
    pub fn join(&self) -> io::Result<()> {
        // SAFETY: the call takes no pointer.
        let result = unsafe { libc::setns(self.file.as_raw_fd(), libc::CLONE_NEWNET) };
        check(result).map(drop).map_err(cannot("join a network namespace"))
    }

    /// Runs `work` on a thread in this namespace and waits for it. Sockets, devices, threads and
    /// processes that it makes stay here, whoever uses them later.
    ///
    /// # Errors
    /// As for [`join`](Self::join).
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        thread::scope(|scope| scope.spawn(|| self.join().map(|()| work())).join())
            .unwrap_or_else(|cause| panic::resume_unwind(cause))
    }

    /// Starts a thread in this namespace.
    ///
    /// # Errors
    /// As for [`join`](Self::join).
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<thread::JoinHandle<T>> {
        self.run(|| thread::Builder::new().spawn(work))?
    }

    /// The interface called `name`.
    ///
    /// # Errors
    /// If there is none.
    pub fn link(&self, name: &str) -> io::Result<Link> {
        Link::find(self, name).map_err(cannot(format_args!("find the interface {name}")))
    }

    /// Makes a veth pair with one end here and one in `far`, both called `name` and both down.
    ///
    /// # Errors
    /// If the name is taken, or the kernel lacks the driver.
    pub fn veth(&self, name: &str, far: &Self) -> io::Result<(Link, Link)> {
        const VETH_INFO_PEER: u16 = 1;
        let peer = link::ifinfomsg(0, 0)
            .text(libc::IFLA_IFNAME, name)
            .attr(libc::IFLA_NET_NS_FD, &far.file.as_raw_fd().to_ne_bytes());
        let info = Request::default()
            .text(libc::IFLA_INFO_KIND, "veth")
            .nest(libc::IFLA_INFO_DATA, Request::default().nest(VETH_INFO_PEER, peer));
        let request =
            link::ifinfomsg(0, 0).text(libc::IFLA_IFNAME, name).nest(libc::IFLA_LINKINFO, info);
        self.netlink
            .call(libc::RTM_NEWLINK, libc::NLM_F_CREATE | libc::NLM_F_EXCL, request)
            .map_err(cannot("make a veth pair (it needs the kernel's driver: `modprobe veth`)"))?;
        Ok((self.link(name)?, far.link(name)?))
    }

    /// Sets one of the kernel's `net.*` sysctls for this namespace; `name` is what follows
    /// `/proc/sys/net/`, such as `ipv4/tcp_tw_reuse`.
    ///
    /// # Errors
    /// If there is no such sysctl, or it refuses the value.
    pub fn set_sysctl(&self, name: &str, value: &str) -> io::Result<()> {
        let path = format!("/proc/sys/net/{name}");
        self.run(|| fs::write(&path, value))?.map_err(cannot(format_args!("set {path}")))
    }
}

/// The lines that make the present user root in a user namespace, formatted ahead of a fork.
struct IdMaps {
    uid: String,
    gid: String,
}

impl IdMaps {
    fn to_root() -> Self {
        // SAFETY: neither call takes an argument or can fail.
        let (uid, gid) = unsafe { (libc::geteuid(), libc::getegid()) };
        Self { uid: format!("0 {uid} 1"), gid: format!("0 {gid} 1") }
    }

    fn unshare(&self) -> io::Result<()> {
        // SAFETY: the call takes no pointer, and these flags leave memory and descriptors shared.
        let unshare = |flags| check(unsafe { libc::unshare(flags) });
        // Trying says more than the user id does: root in a container often lacks the right.
        if unshare(libc::CLONE_NEWNET).is_ok() {
            return Ok(());
        }
        unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNET)?;
        write_file(c"/proc/self/setgroups", "deny")?;
        write_file(c"/proc/self/uid_map", &self.uid)?;
        write_file(c"/proc/self/gid_map", &self.gid)
    }
}

/// `fs::write`, certain not to allocate.
fn write_file(path: &CStr, text: &str) -> io::Result<()> {
    // SAFETY: `path` ends in a NUL.
    let fd = check(unsafe { libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    unsafe { File::from_raw_fd(fd) }.write_all(text.as_bytes())
}

fn explain_refusal(error: io::Error) -> io::Error {
    let advice = match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "run as root, or allow user namespaces (Ubuntu: `sysctl \
             kernel.apparmor_restrict_unprivileged_userns=0`; Debian: `sysctl \
             kernel.unprivileged_userns_clone=1`; Docker: `--cap-add SYS_ADMIN --cap-add NET_ADMIN`)"
        }
        io::ErrorKind::StorageFull => {
            "raise the sysctls user.max_user_namespaces and user.max_net_namespaces"
        }
        io::ErrorKind::InvalidInput => {
            "it needs a kernel with CONFIG_USER_NS and CONFIG_NET_NS, and either root or a \
             process with one thread"
        }
        _ => return cannot("make a private network namespace")(error),
    };
    let message = format!("cannot make a private network namespace: {error}; {advice}");
    io::Error::new(error.kind(), message)
}
