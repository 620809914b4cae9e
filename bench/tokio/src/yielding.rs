use crate::harness::*;

pub fn run(given: Parameters) {
    time_warm(given, |yields| async move {
        let each = yields / given.argument + 1;
        let tasks = spawn_all(given.argument, |_| async move {
            let mut done = 0;
            while done < each {
                tokio::task::yield_now().await;
                done += 1;
            }
            done
        });
        assert_eq!(sum_of(tasks).await, each * given.argument);
        each * given.argument
    });
}
