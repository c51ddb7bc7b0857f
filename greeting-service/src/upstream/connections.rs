//! One worker's kept-alive connections.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use halfopen_client::{Connection, IDLE_FOR};
use tokio_util::task::AbortOnDropHandle;

use crate::fleet::listing::Listing;

const SWEEP_EVERY: Duration = Duration::from_millis(500);
/// Much oftener, and a service that fails many calls would use up the system's ports.
const DROP_AT_MOST_EVERY: Duration = Duration::from_millis(20);

/// By replica, with the one used last on top.
type Idle = RefCell<BTreeMap<u64, Vec<(Box<Connection>, Instant)>>>;

pub struct Connections {
    idle: Rc<Idle>,
    last_dropped: Cell<Option<Instant>>,
    _sweeper: AbortOnDropHandle<()>,
}

impl Connections {
    pub fn start() -> Self {
        let idle = Rc::<Idle>::default();
        let sweeper = actix_web::rt::spawn(close_the_unused(idle.clone()));
        Self { idle, last_dropped: Cell::new(None), _sweeper: AbortOnDropHandle::new(sweeper) }
    }

    pub fn take(&self, replica: &Listing) -> Option<Box<Connection>> {
        Some(self.idle.borrow_mut().get_mut(&replica.id)?.pop()?.0)
    }

    /// Behind one address there may be a balancer that picks a pod for each connection, so the
    /// connection that gave a failure must go, and only that one.
    pub fn put_back(&self, replica: &Listing, connection: Box<Connection>, gave_a_failure: bool) {
        let now = Instant::now();
        if gave_a_failure && self.last_dropped.get().is_none_or(|last| now >= last + DROP_AT_MOST_EVERY) {
            self.last_dropped.set(Some(now));
        } else {
            self.idle.borrow_mut().entry(replica.id).or_default().push((connection, now));
        }
    }
}

async fn close_the_unused(idle: Rc<Idle>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        idle.borrow_mut().retain(|_, connections| {
            connections.retain(|(_, used)| used.elapsed() + SWEEP_EVERY < IDLE_FOR);
            !connections.is_empty()
        });
    }
}
