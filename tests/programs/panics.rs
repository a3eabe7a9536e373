// Half of the calls panic, and each panic is caught.
use std::sync::atomic::{AtomicU64, Ordering};

static SUM: AtomicU64 = AtomicU64::new(0);

#[inline(never)]
fn risky(n: u64) {
    if n % 2 == 0 {
        panic!("even");
    }
    SUM.fetch_add(n, Ordering::SeqCst);
}

#[inline(never)]
fn after(failed: bool) {
    SUM.fetch_add(failed as u64, Ordering::SeqCst);
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    for n in 0..100 {
        after(std::panic::catch_unwind(|| risky(n)).is_err());
    }
    println!("{}", SUM.load(Ordering::SeqCst));
}
