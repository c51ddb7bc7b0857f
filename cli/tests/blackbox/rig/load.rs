use std::time::{Duration, Instant};

use greeting_service::Arrivals;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};

use super::{FALLBACK, Http, WORLD};

/// A bound, should a test forget its load.
const LONGEST: Duration = Duration::from_secs(15 * 60);

/// Greetings on a schedule that does not wait for replies.
pub struct Load {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Tally>,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub real: u64,
    pub fallbacks: u64,
    /// Anything but a 200 with one of those two.
    pub errors: u64,
    pub slowest: Duration,
}

impl Load {
    pub fn start(greeter: &Http, rate: u32) -> Self {
        let ((stop, mut stopped), greeter) = (oneshot::channel(), greeter.clone());
        let task = tokio::spawn(async move {
            let (started, mut arrivals, mut greetings) =
                (Instant::now(), Arrivals::new(rate, 1), JoinSet::new());
            while stopped.try_recv() == Err(oneshot::error::TryRecvError::Empty)
                && started.elapsed() < LONGEST
            {
                let (greeter, asked) = (greeter.clone(), Instant::now());
                greetings.spawn(async move {
                    let reply = greeter.try_get("/api/greeting").await;
                    (reply.filter(|reply| reply.status == 200).map(|reply| reply.body), asked.elapsed())
                });
                arrivals.wait().await;
            }
            let mut tally = Tally::default();
            for (body, took) in greetings.join_all().await {
                tally.slowest = tally.slowest.max(took);
                *match body.as_deref() {
                    Some(WORLD) => &mut tally.real,
                    Some(FALLBACK) => &mut tally.fallbacks,
                    _ => &mut tally.errors,
                } += 1;
            }
            tally
        });
        Self { stop, task }
    }

    pub async fn finish(self) -> Tally {
        self.stop.send(()).unwrap();
        self.task.await.unwrap()
    }
}
