//! Threads that run tokio tasks.
//!
//! Capabilities belong to a thread (see [`privilege`]), and a pool would let a task run with another's. So
//! every runtime is single-threaded, and each job that needs its own capabilities gets its own thread.

use std::time::Duration;

use anyhow::Result;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use crate::privilege::{self, Capabilities};

/// Gives a thread's result, or an error if the thread panicked. Dropping it leaves the thread running.
pub type Thread<T> = oneshot::Receiver<T>;

fn new() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

/// Runs `task` on the calling thread.
pub fn block_on<T>(task: impl Future<Output = Result<T>>) -> Result<T> {
    new()?.block_on(task)
}

/// Runs `task`, and the tasks that it spawns, on a new thread that holds no more than `wanted`.
pub fn spawn<T: Send + 'static>(
    name: &str,
    wanted: Capabilities,
    task: impl Future<Output = T> + Send + 'static,
) -> Result<Thread<T>> {
    let runtime = new()?;
    spawn_blocking(name, wanted, move || runtime.block_on(task))
}

/// Like [`spawn`], for work that is not async.
pub fn spawn_blocking<T: Send + 'static>(
    name: &str,
    wanted: Capabilities,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<Thread<T>> {
    let (result, thread) = oneshot::channel();
    privilege::spawn(name, wanted, move || drop(result.send(work())))?;
    Ok(thread)
}

/// Gives other threads `duration` to finish. It waits in steps, so that one stall of the whole process does
/// not use up their time.
pub async fn grace_period(duration: Duration) {
    const STEPS: u32 = 10;
    for _ in 0..STEPS {
        tokio::time::sleep(duration / STEPS).await;
    }
}

/// `None` if `task` outlasts a [`grace_period`].
pub async fn within<T>(duration: Duration, task: impl Future<Output = T>) -> Option<T> {
    tokio::select! { biased; result = task => Some(result), () = grace_period(duration) => None }
}

/// Waits for `task` if there is one, and otherwise for ever: an optional branch of a `select!`.
pub async fn or_never<T>(task: Option<impl Future<Output = T>>) -> T {
    match task {
        Some(task) => task.await,
        None => std::future::pending().await,
    }
}
