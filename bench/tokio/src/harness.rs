use std::future::Future;
use std::time::Instant;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

#[derive(Clone, Copy)]
pub struct Parameters {
    pub workers: usize,
    pub size: usize,
    pub argument: usize,
}

fn configured(variable: &str, value: &str) -> bool {
    std::env::var(variable).map_or(false, |setting| setting == value)
}

/// Has no timer or I/O driver, since polling one costs time. A workload enables those it needs.
pub fn builder(given: Parameters) -> Builder {
    if given.workers == 1 && !configured("BENCH_SCHEDULER", "multi_thread") {
        return Builder::new_current_thread();
    }
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(given.workers);
    builder
}

/// Runs `body` as a task, because the future given to `block_on` is slower to wake.
pub fn run<T: Send + 'static>(runtime: &Runtime, body: impl Future<Output = T> + Send + 'static) -> T {
    runtime.block_on(runtime.spawn(body)).unwrap()
}

pub fn report(metric: &str, value: f64) {
    println!("{metric} {value}");
}

pub fn checkpoint(name: &str) {
    if configured("BENCH_CHECKPOINTS", "1") {
        println!("checkpoint {name}");
        assert!(std::io::stdin().read_line(&mut String::new()).unwrap() > 0);
    }
}

pub fn sum_below(count: usize) -> usize {
    count * (count - 1) / 2
}

/// Spawns `make(0)` to `make(count - 1)`.
pub fn spawn_all<F>(count: usize, make: impl Fn(usize) -> F) -> Vec<JoinHandle<F::Output>>
where
    F: Future + Send + 'static,
    F::Output: Send,
{
    (0..count).map(|i| tokio::spawn(make(i))).collect()
}

pub async fn sum_of(tasks: Vec<JoinHandle<usize>>) -> usize {
    let mut sum = 0;
    for task in tasks {
        sum += task.await.unwrap();
    }
    sum
}

/// Times `work`, which gives the number of operations that it did.
pub fn time_cold(runtime: &Runtime, work: impl Future<Output = usize> + Send + 'static) {
    let (operations, elapsed) = run(runtime, async {
        let start = Instant::now();
        (work.await, start.elapsed().as_secs_f64())
    });
    report("ms", elapsed * 1e3);
    report("ns", elapsed * 1e9 / operations as f64);
}

/// Times `work(size)` after an untimed run of a tenth of the size.
pub fn time_warm<F>(given: Parameters, work: impl Fn(usize) -> F)
where
    F: Future<Output = usize> + Send + 'static,
{
    let runtime = builder(given).build().unwrap();
    run(&runtime, work(given.size / 10 + 1));
    time_cold(&runtime, work(given.size));
}
