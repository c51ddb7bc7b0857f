//! Steady greetings to the whole deployment: more load than a browser's six connections can make.
//! One replica sends them, and whichever is asked to next takes over.

use std::sync::Arc;
use std::time::Duration;

use halfopen_protocol::NotReached;
use halfopen_protocol::status::Service;
use halfopen_protocol::traffic::Traffic;
use halfopen_runtime::ApiError;
use halfopen_runtime::client::{Connector, dialable};
use parking_lot::Mutex;
use reqwest::Method;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::listing::{Listing, Place};
use super::spread::{Asker, Peers, Turns};

const LONGEST_CATCH_UP: Duration = Duration::from_secs(1);
/// A greeting sent this late, or not at all, shows for so long that the rate is not being kept.
const BEHIND: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(3));
const TARGETS_KEPT_FOR: Duration = Duration::from_secs(1);

/// Each takes a connection at both ends, and callers of the service need some too.
pub fn most_unanswered(max_connections: u32) -> u32 {
    (max_connections / 2).min(4096)
}

/// Random arrival times at a steady rate, which do not wait for replies.
pub struct Arrivals {
    rate: f64,
    rng: fastrand::Rng,
    next: Instant,
}

impl Arrivals {
    pub fn new(rate: u32, seed: u64) -> Self {
        Self { rate: rate.into(), rng: fastrand::Rng::with_seed(seed), next: Instant::now() }
    }

    /// Gives how long after its time this arrival has come.
    pub async fn wait(&mut self) -> Duration {
        self.next += Duration::from_secs_f64(-(1.0 - self.rng.f64()).ln() / self.rate);
        // After a stall, what was missed is not sent all at once.
        let late = self.next.elapsed();
        if late > LONGEST_CATCH_UP {
            self.next = Instant::now();
        }
        sleep_until(self.next).await;
        late
    }
}

struct Run {
    rate: u32,
    ends: Instant,
    last_behind: Arc<Mutex<Option<Instant>>>,
    _task: AbortOnDropHandle<Option<()>>,
}

pub struct Generator {
    peers: Peers,
    /// How long a greeting may take.
    deadline: Duration,
    turns: Turns,
    run: Mutex<Option<Run>>,
}

impl Generator {
    pub fn new(peers: Peers, call_timeout: Duration) -> Self {
        Self {
            peers,
            deadline: call_timeout + Duration::from_secs(2),
            turns: Turns::new(1),
            run: Mutex::new(None),
        }
    }

    /// What this replica is sending.
    pub fn traffic(&self) -> Traffic {
        let Some(run) = &*self.run.lock() else { return Traffic::default() };
        let traffic = Traffic::new(run.rate, run.ends - Instant::now());
        let is_behind = traffic.rate > 0 && run.last_behind.lock().is_some_and(|at| at.elapsed() < BEHIND.1);
        let problem = is_behind
            .then(|| format!("this machine cannot keep up {} a second, so fewer are being sent", run.rate));
        Traffic { problem, ..traffic }
    }

    /// Replaces any traffic that any replica is sending.
    pub async fn change(&self, traffic: &Traffic, asker: Asker<'_>) -> Result<Vec<NotReached>, ApiError> {
        let Asker::User { token } = asker else {
            self.set(traffic);
            return Ok(Vec::new());
        };
        let _turn = self.turns.take().await?;
        // The others first, in case this replica is listed among them under another name.
        let stop = Some(serde_json::json!({"rate": 0}));
        let not_reached = self.peers.pass_on(Method::PUT, "/api/traffic", stop, token).await;
        self.set(traffic);
        Ok(not_reached)
    }

    fn set(&self, traffic: &Traffic) {
        let (rate, ends) = (traffic.rate, Instant::now() + Duration::from_secs_f64(traffic.seconds_left));
        if rate > 0 || self.traffic().rate > 0 {
            tracing::info!("traffic is now {rate} greetings a second for {} s", traffic.seconds_left);
        }
        *self.run.lock() = (rate > 0).then(|| {
            let last_behind = Arc::<Mutex<_>>::default();
            let sending = send(rate, ends, self.peers.clone(), self.deadline, last_behind.clone());
            let sending = self.peers.instance.draining.clone().run_until_cancelled_owned(sending);
            let task = actix_web::rt::spawn(sending);
            Run { rate, ends, last_behind, _task: AbortOnDropHandle::new(task) }
        });
    }
}

async fn send(
    rate: u32,
    ends: Instant,
    peers: Peers,
    deadline: Duration,
    last_behind: Arc<Mutex<Option<Instant>>>,
) {
    let own_place = Place::by_name(Service::Greeting, &dialable(peers.instance.address).into());
    let own = Arc::new(Listing::new(0, own_place, Connector::plain(), Default::default()));
    let most = most_unanswered(peers.instance.options.max_connections) as usize;
    let (mut arrivals, mut unanswered) = (Arrivals::new(rate, fastrand::u64(..)), JoinSet::new());
    let (mut targets, mut targets_end) = (Vec::new(), Instant::now());
    while let Ok(late) = timeout_at(ends, arrivals.wait()).await
        && Instant::now() < ends
    {
        if Instant::now() >= targets_end {
            targets = peers.all().into_iter().filter(|peer| peer.place.ready).chain([own.clone()]).collect();
            targets_end = Instant::now() + TARGETS_KEPT_FOR;
        }
        while let Some(answered) = unanswered.try_join_next() {
            // A peer that does not answer is left out until the targets are renewed.
            if let Ok(Err(peer)) = answered {
                targets.retain(|target| *target != peer || *target == own);
            }
        }
        if late > BEHIND.0 || unanswered.len() >= most {
            *last_behind.lock() = Some(Instant::now());
        }
        if let Some(target) = fastrand::choice(&targets).filter(|_| unanswered.len() < most).cloned() {
            let request = target.origin.request(Method::GET, "/api/greeting", None).timeout(deadline);
            unanswered.spawn(async move {
                async { request.send().await?.bytes().await }.await.map_err(|_| target)
            });
        }
    }
    unanswered.join_all().await;
}
