//! One worker's reqwest clients, one for each replica.
//!
//! reqwest cannot drop one connection from its pool, so the client is replaced: after a failure,
//! since its connections may be dead or tied to a bad pod, and when it is old, so that a balancer
//! behind the address can give new pods their share.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::{Client, Method, Request};

use crate::fleet::listing::Listing;

const OLD: Duration = Duration::from_secs(10);
/// Each connection that is dropped puts off the next replacement by this, or a service that fails
/// many calls would use up the system's ports.
const PAUSE_FOR_EACH: Duration = Duration::from_millis(20);

pub struct Pooled {
    pub replica: Arc<Listing>,
    pub client: Client,
    /// Built once, since doing that for each call shows in a greeting's CPU.
    pub request: Request,
    kept_until: Instant,
    replaced_at: Cell<Instant>,
    most_in_flight: Cell<u32>,
}

impl Pooled {
    fn new(replica: Arc<Listing>, pause: Duration) -> Rc<Self> {
        let (client, now) = (replica.client(), Instant::now());
        let request =
            replica.request_on(&client, Method::GET, "/api/name").build().expect("its URL is valid");
        let (kept_until, replaced_at) = (now + pause, Cell::new(now + OLD.max(pause)));
        Rc::new(Self { replica, client, request, kept_until, replaced_at, most_in_flight: 0.into() })
    }
}

#[derive(Default)]
pub struct Clients(RefCell<BTreeMap<*const Listing, Rc<Pooled>>>);

impl Clients {
    pub fn lend(&self, replica: Arc<Listing>, needs_a_new_connection: bool) -> Lent {
        let (mut clients, key, now) = (self.0.borrow_mut(), Arc::as_ptr(&replica), Instant::now());
        let pooled = match clients.get(&key) {
            _ if needs_a_new_connection => Pooled::new(replica, Duration::ZERO),
            Some(pooled) if now < pooled.replaced_at.get() => pooled.clone(),
            spent => {
                let pause = PAUSE_FOR_EACH * spent.map_or(0, |spent| spent.most_in_flight.get());
                clients.retain(|_, other| now < other.replaced_at.get() + OLD);
                clients.entry(key).insert_entry(Pooled::new(replica, pause)).get().clone()
            }
        };
        // The map holds one, and each try under way another.
        pooled.most_in_flight.update(|most| most.max(Rc::strong_count(&pooled) as u32 - 1));
        Lent { pooled, went_well: false }
    }
}

/// A client for one try. A try that is dropped half way, as at a timeout, has not gone well.
pub struct Lent {
    pub pooled: Rc<Pooled>,
    pub went_well: bool,
}

impl Drop for Lent {
    fn drop(&mut self) {
        if !self.went_well {
            self.pooled.replaced_at.set(self.pooled.kept_until);
            self.pooled.replica.doubts.send_replace(());
        }
    }
}
