use crate::harness::*;
use std::time::Duration;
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

pub fn hello(given: Parameters) {
    // A thread keeps the time, so that the runtime needs no timer driver.
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(given.size as u64));
        std::process::exit(0);
    });
    run(&builder(given).enable_io().build().unwrap(), async {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let listener = socket.listen(4096).unwrap();
        report("port", listener.local_addr().unwrap().port().into());
        loop {
            tokio::spawn(answer(listener.accept().await.unwrap().0));
        }
    })
}
