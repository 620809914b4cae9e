use crate::harness::*;
use tokio::task::JoinHandle;

pub fn spawn_join(given: Parameters) {
    time_warm(given, |count| async move {
        let mut sum = 0;
        for i in 0..count {
            sum += tokio::spawn(async move { i }).await.unwrap();
        }
        assert_eq!(sum, sum_below(count));
        count
    });
}

pub fn spawn_batch(given: Parameters) {
    time_cold(&builder(given).build().unwrap(), async move {
        let tasks = spawn_all(given.size, |i| async move { i });
        assert_eq!(sum_of(tasks).await, sum_below(given.size));
        given.size
    });
}

// Recursing through the handle needs no boxed future, and a leaf gets a small task of its own type.
fn spawn_tree(first: usize, leaves: usize) -> JoinHandle<usize> {
    if leaves == 1 {
        return tokio::spawn(async move { first });
    }
    tokio::spawn(async move {
        let step = (leaves + 9) / 10;
        let child = |offset| spawn_tree(first + offset, step.min(leaves - offset));
        sum_of((0..leaves).step_by(step).map(child).collect()).await
    })
}

pub fn skynet(given: Parameters) {
    time_cold(&builder(given).build().unwrap(), async move {
        assert_eq!(spawn_tree(0, given.size).await.unwrap(), sum_below(given.size));
        given.size
    });
}
