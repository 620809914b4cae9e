//! The tokio peer. Each workload is described beside its twin in ../../twill.

mod harness;
mod memory;
mod network;
mod sleep;
mod spawn;
mod sync;
mod yielding;

fn main() {
    let args: Vec<String> = std::env::args().collect();
    assert!(args.len() == 5, "usage: bench_tokio WORKLOAD WORKERS SIZE ARGUMENT");
    let number = |index: usize| args[index].parse().expect("a number");
    let given = harness::Parameters { workers: number(2), size: number(3), argument: number(4) };
    match args[1].as_str() {
        "yield" => yielding::run(given),
        "spawn_join" => spawn::spawn_join(given),
        "spawn_batch" => spawn::spawn_batch(given),
        "skynet" => spawn::skynet(given),
        "ping_pong" => sync::ping_pong(given),
        "channel" => sync::channel(given),
        "mutex" => sync::mutex(given),
        "sleep_batch" => sleep::sleep_batch(given),
        "lateness" => sleep::lateness(given),
        "park" => memory::park(given),
        "hello" => network::hello(given, 0),
        "hello_busy" => network::hello(given, 4),
        other => panic!("no workload is called {other}"),
    }
    harness::checkpoint("done");
}
