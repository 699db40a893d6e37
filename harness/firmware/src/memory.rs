//! The heap, and how much of it and of the call stack has been used.

use core::alloc::{GlobalAlloc, Layout};
use core::sync::atomic::{AtomicUsize, Ordering};

use embedded_alloc::LlffHeap;

unsafe extern "C" {
    static _stack_start: u32;
    static _stack_end: u32;
    static _heap_end: u8;
}

struct Heap {
    inner: LlffHeap,
    peak: AtomicUsize,
}

#[global_allocator]
static HEAP: Heap = Heap { inner: LlffHeap::empty(), peak: AtomicUsize::new(0) };

// SAFETY: each call is passed on unchanged.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let block = unsafe { self.inner.alloc(layout) };
        self.peak.fetch_max(self.inner.used(), Ordering::Relaxed);
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { self.inner.dealloc(block, layout) }
    }
}

/// Gives the heap all the RAM that statics leave.
///
/// # Safety
/// It must be called only once.
pub unsafe fn init() {
    let start = cortex_m_rt::heap_start() as usize;
    // SAFETY: `memory.x` puts nothing between the two addresses.
    unsafe { HEAP.inner.init(start, &raw const _heap_end as usize - start) }
}

/// Bytes of static data.
pub fn statics() -> usize {
    cortex_m_rt::heap_start() as usize - &raw const _stack_start as usize
}

pub fn peak_heap() -> usize {
    HEAP.peak.load(Ordering::Relaxed)
}

/// Bytes of the call stack that no longer hold the pattern that it was painted with at reset.
pub fn peak_stack() -> usize {
    let (bottom, top) = (&raw const _stack_end as usize, &raw const _stack_start as usize);
    // SAFETY: the words are aligned RAM, and the search stops below the frames that are in use.
    let is_used = |&at: &usize| unsafe { (at as *const u32).read_volatile() } != cortex_m_rt::STACK_PAINT_VALUE;
    top - (bottom..top).step_by(4).find(is_used).unwrap_or(top)
}
