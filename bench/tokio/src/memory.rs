use crate::harness::*;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use tokio::sync::Notify;

static STARTED: AtomicUsize = AtomicUsize::new(0);
static WOKEN: AtomicUsize = AtomicUsize::new(0);
static RELEASE: Notify = Notify::const_new();

async fn reach(counter: &AtomicUsize, count: usize) {
    while counter.load(SeqCst) < count {
        tokio::task::yield_now().await;
    }
}

pub fn park(given: Parameters) {
    let runtime = builder(given).build().unwrap();
    checkpoint("empty");
    run(&runtime, async move {
        for _ in 0..given.size {
            tokio::spawn(async {
                // In this order, so that a task which has been counted cannot miss the release.
                let released = RELEASE.notified();
                STARTED.fetch_add(1, SeqCst);
                released.await;
                WOKEN.fetch_add(1, SeqCst);
            });
        }
        reach(&STARTED, given.size).await;
    });
    checkpoint("parked");
    assert_eq!(WOKEN.load(SeqCst), 0);
    RELEASE.notify_waiters();
    run(&runtime, reach(&WOKEN, given.size));
    checkpoint("ended");
}
