//! Once its buffers have grown, a connection allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{Read, Write};

use bsdnet_host::{TcpStream, TunOptions};
use bsdnet_testkit::netns::{KERNEL_V4, STACK_V4};

use crate::support::{host_at, spawn_echo};
use crate::tun::with_tun;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(ptr, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn exchanges_small_and_large_allocate_nothing_per_packet() {
    const ROUNDS: usize = 1000;
    with_tun(|_| {
        let tun = TunOptions::new().kernel_addr(KERNEL_V4, 24).open("tun0").unwrap();
        let host = host_at(STACK_V4.into(), tun);
        let listener = std::net::TcpListener::bind((KERNEL_V4, 7)).unwrap();
        let mut stream = TcpStream::connect(&host, (KERNEL_V4, 7)).unwrap();
        let echo = listener.accept().unwrap().0;
        echo.set_nodelay(true).and(stream.set_nodelay(true)).unwrap();
        spawn_echo(echo);

        let mut buf = [0; 20_000];
        let mut count_allocations = || {
            let before = ALLOCATIONS.get();
            for len in [1, 1400, 20_000].into_iter().cycle().take(ROUNDS) {
                stream.write_all(&buf[..len]).unwrap();
                stream.read_exact(&mut buf[..len]).unwrap();
            }
            ALLOCATIONS.get() - before
        };
        assert!(count_allocations() > 0, "the pool should have grown");
        // Timing decides how much is in flight, so a pool may still reach a new peak.
        let count = count_allocations();
        assert!(count < ROUNDS / 50, "{count} allocations");
    });
}
