use crate::harness::*;
use std::sync::Arc;
use tokio::sync::{mpsc, Mutex};

// tokio has no rendezvous channel. One that holds a value is the nearest, and asks less of it.
pub fn ping_pong(given: Parameters) {
    time_warm(given, |trips| async move {
        let (ping, mut pings) = mpsc::channel::<usize>(1);
        let (pong, mut pongs) = mpsc::channel(1);
        tokio::spawn(async move {
            while let Some(ball) = pings.recv().await {
                pong.send(ball + 1).await.unwrap();
            }
        });
        let mut ball = 0;
        for _ in 0..trips {
            ping.send(ball).await.unwrap();
            ball = pongs.recv().await.unwrap();
        }
        assert_eq!(ball, trips);
        trips
    });
}

// tokio's own queue has one receiver, so its users take async-channel for several.
pub fn channel(given: Parameters) {
    time_warm(given, |values| async move {
        let (sender, receiver) = async_channel::bounded(given.argument);
        let receivers = spawn_all(4, |_| {
            let receiver = receiver.clone();
            async move {
                let mut sum = 0;
                while let Ok(value) = receiver.recv().await {
                    sum += value;
                }
                sum
            }
        });
        spawn_all(4, |first| {
            let sender = sender.clone();
            async move {
                for value in (first..values).step_by(4) {
                    sender.send(value).await.unwrap();
                }
            }
        });
        drop(sender);
        assert_eq!(sum_of(receivers).await, sum_below(values));
        values
    });
}

// The mutex that suspends a task, as the other programs' do. std's would block the worker.
pub fn mutex(given: Parameters) {
    time_warm(given, |increments| async move {
        let each = increments / given.argument + 1;
        let counter = Arc::new(Mutex::new(0));
        let tasks = spawn_all(given.argument, |_| {
            let counter = counter.clone();
            async move {
                for _ in 0..each {
                    *counter.lock().await += 1;
                }
                each
            }
        });
        let total = sum_of(tasks).await;
        assert_eq!(*counter.lock().await, total);
        total
    });
}
