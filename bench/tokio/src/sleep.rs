use crate::harness::*;
use std::time::{Duration, Instant};

async fn lateness_of_sleep(length: Duration) -> Duration {
    let deadline = Instant::now() + length;
    tokio::time::sleep_until(deadline.into()).await;
    Instant::now().checked_duration_since(deadline).expect("nothing wakes early")
}

pub fn sleep_batch(given: Parameters) {
    time_cold(&builder(given).enable_time().build().unwrap(), async move {
        let tasks = spawn_all(given.size, |_| async {
            lateness_of_sleep(Duration::from_millis(10)).await;
            1
        });
        assert_eq!(sum_of(tasks).await, given.size);
        given.size
    });
}

pub fn lateness(given: Parameters) {
    let mut delays = run(&builder(given).enable_time().build().unwrap(), async move {
        let tasks = spawn_all(given.argument, |_| async move {
            let mut delays = Vec::with_capacity(given.size);
            for _ in 0..given.size {
                delays.push(lateness_of_sleep(Duration::from_millis(1)).await);
            }
            delays
        });
        let mut delays = Vec::new();
        for task in tasks {
            delays.extend(task.await.unwrap());
        }
        delays
    });
    delays.sort();
    report("us", delays[delays.len() / 2].as_secs_f64() * 1e6);
}
