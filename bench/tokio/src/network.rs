use crate::harness::*;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

const RESPONSE: &[u8] =
    b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, world!";

async fn answer(mut client: TcpStream) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    let mut buffer = [0; 1024];
    let mut matched = 0;
    loop {
        let size = client.read(&mut buffer).await?;
        if size == 0 {
            return Ok(());
        }
        let mut requests = 0;
        for &byte in &buffer[..size] {
            matched = if byte == b"\r\n\r\n"[matched] { matched + 1 } else { 0 };
            if matched == 4 {
                matched = 0;
                requests += 1;
            }
        }
        for _ in 0..requests {
            client.write_all(RESPONSE).await?;
        }
    }
}

async fn compute() {
    loop {
        let start = Instant::now();
        while start.elapsed() < Duration::from_micros(100) {}
        tokio::task::yield_now().await;
    }
}

pub fn hello(given: Parameters, computing: usize) {
    // A thread keeps the time, so that the runtime needs no timer driver.
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(given.size as u64));
        std::process::exit(0);
    });
    let mut builder = builder(given);
    if computing > 0 {
        builder.event_interval(1); // By default it may run 61 tasks between two polls.
    }
    run(&builder.enable_io().build().unwrap(), async move {
        spawn_all(computing, |_| compute());
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let listener = socket.listen(4096).unwrap();
        report("port", listener.local_addr().unwrap().port().into());
        loop {
            tokio::spawn(answer(listener.accept().await.unwrap().0));
        }
    })
}
