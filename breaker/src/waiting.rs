//! Callers who wait for leave. They take turns, so only the first of them watches the breaker.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout_at};

use crate::{Breaker, Permit, Refusal};

/// Any more are refused at once.
const MOST_WAITING: u32 = 16_384;

#[derive(Default)]
pub(crate) struct Line {
    length: AtomicU32,
    /// tokio's lock is fair, and forgets a waiter that is dropped.
    turn: Mutex<()>,
    changed: Notify,
}

impl Line {
    /// To be called after whatever may have made room.
    #[inline(always)]
    pub fn wake_the_first(&self) {
        if self.length.load(Relaxed) > 0 {
            self.changed.notify_one();
        }
    }
}

struct Place<'a>(&'a Line);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.length.fetch_sub(1, Relaxed);
    }
}

impl Breaker {
    pub(crate) async fn wait_for_leave(&self) -> Result<Permit<'_>, Refusal> {
        let (line, gives_up) =
            (&self.shared.line, Instant::now() + Duration::from_millis(self.waits.unwrap_or(0).into()));
        let (ahead, _place) = (line.length.fetch_add(1, Relaxed), Place(line));
        let mut has_waited = ahead > 0;
        let waiting = async {
            let _turn = line.turn.lock().await;
            loop {
                match self.offer(has_waited) {
                    Ok(permit) => break permit,
                    Err(Some(at)) => _ = timeout_at(at, line.changed.notified()).await,
                    Err(None) => line.changed.notified().await,
                }
                has_waited = true;
            }
        };
        if ahead < MOST_WAITING
            && let Ok(permit) = timeout_at(gives_up, waiting).await
        {
            return Ok(permit);
        }
        self.acquire()
    }
}
